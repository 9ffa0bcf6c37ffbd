#pragma once

#include <cannpp/backend/ascend/data_type.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/backend/ascend/tensor.hpp>
#include <cannpp/core/error.hpp>

#include <aclnn/acl_meta.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

/// What aclCreateTensor takes beyond an address and a layout.
struct TensorFormat {
  aclDataType type;
  std::size_t element_size;
  aclFormat format = ACL_FORMAT_ND;
  const Shape* storage_shape = nullptr;  ///< For a blocked format.
};

/// Makes and owns the descriptors of one aclnn call, which must outlive its executor.
class Descriptors {
 public:
  Descriptors() = default;
  Descriptors(Descriptors&&) noexcept = default;
  ~Descriptors() { clear(); }

  /// Drops all descriptors. Tensors in the workspace will from now on lie in this one.
  void restart(const void* workspace) {
    clear();
    entries_.reserve(usual_count);
    workspace_ = workspace;
  }

  /// Data that is not aligned as aclnn asks becomes an offset from the last address that is.
  aclTensor* tensor(Place first, const Layout& layout, const TensorFormat& as) {
    const std::size_t lead = first.offset % tensor_alignment;
    if (as.type == ACL_DT_UNDEFINED) {
      refuse("aclnn has no data type for a tensor of shape {}", layout.shape());
    }
    if (lead != 0 && (as.storage_shape != nullptr || lead % as.element_size != 0)) {
      refuse("aclnn needs the tensor at {} aligned to {} bytes", first.address(workspace_),
             as.storage_shape != nullptr ? tensor_alignment : as.element_size);
    }
    const Place storage{first.offset - lead, first.in_workspace};
    const auto offset = static_cast<std::int64_t>(lead == 0 ? 0 : lead / as.element_size);
    const std::int64_t length = offset + static_cast<std::int64_t>(layout.span());
    const auto dims = as.storage_shape != nullptr ? std::span{*as.storage_shape} : std::span{&length, 1};
    aclTensor* made = own<aclDestroyTensor>(
        "aclCreateTensor",
        aclCreateTensor(layout.shape().data(), layout.shape().size(), as.type, layout.strides().data(),
                        offset, as.format, dims.data(), dims.size(), storage.address(workspace_)));
    entries_.back().storage = storage;
    entries_.back().position = tensor_count_++;
    uses_workspace_ = uses_workspace_ || first.in_workspace;
    return made;
  }

  aclTensor* tensor(Place first, const Layout& layout, ElementType type) {
    return tensor(first, layout, TensorFormat{data_type(type), type.size});
  }

  /// An optional tensor that is left out still has a position among the operator's tensors.
  aclTensor* no_tensor() noexcept {
    ++tensor_count_;
    return nullptr;
  }

  aclScalar* scalar(const void* value, aclDataType type) {
    return own<aclDestroyScalar>("aclCreateScalar", aclCreateScalar(const_cast<void*>(value), type));
  }

  aclIntArray* array(const std::int64_t* values, std::size_t size) {
    return own<aclDestroyIntArray>("aclCreateIntArray", aclCreateIntArray(values, size));
  }

  aclFloatArray* array(const float* values, std::size_t size) {
    return own<aclDestroyFloatArray>("aclCreateFloatArray", aclCreateFloatArray(values, size));
  }

  aclBoolArray* array(const bool* values, std::size_t size) {
    return own<aclDestroyBoolArray>("aclCreateBoolArray", aclCreateBoolArray(values, size));
  }

  /// The members are the descriptors made last. A list destroys its members, so it takes them over.
  aclTensorList* list(std::span<aclTensor* const> members) {
    return own<aclDestroyTensorList>("aclCreateTensorList",
                                     aclCreateTensorList(members.data(), members.size()), members.size());
  }

  aclScalarList* list(std::span<aclScalar* const> members) {
    return own<aclDestroyScalarList>("aclCreateScalarList",
                                     aclCreateScalarList(members.data(), members.size()), members.size());
  }

  /// Whether every tensor has the address that it needs with this workspace.
  [[nodiscard]] bool fit(const void* workspace) const noexcept {
    return !uses_workspace_ || workspace_ == workspace;
  }

  /// Tells a repeatable or generated executor the address of each tensor. Only for an operator whose inputs
  /// come before its outputs, and that takes no list.
  void set_addresses(aclOpExecutor* executor, const void* workspace) {
    workspace_ = nullptr;  // Until all have moved, no workspace fits.
    for (const Entry& entry : entries_) {
      if (!entry.storage) continue;
      check(aclSetTensorAddr(executor, entry.position, static_cast<aclTensor*>(entry.handle),
                             entry.storage->address(workspace)),
            "aclSetTensorAddr");
    }
    workspace_ = workspace;
  }

 private:
  struct Entry {
    void* handle;
    aclnnStatus (*destroy)(void*);
    std::optional<Place> storage = std::nullopt;  // Of a tensor.
    std::size_t position = 0;
  };

  static constexpr std::size_t usual_count = 6;

  template <auto destroy, class Handle>
  Handle* own(std::string_view call, Handle* handle, std::size_t members = 0) {
    if (handle == nullptr) refuse("{} failed: {}", call, take_error_text());
    entries_.erase(entries_.end() - static_cast<std::ptrdiff_t>(members), entries_.end());
    entries_.push_back({handle, [](void* owned) { return destroy(static_cast<Handle*>(owned)); }});
    return handle;
  }

  void clear() noexcept {
    for (const Entry& entry : entries_) {
      cannpp::detail::reporting("~OpExecutor",
                                [&] { check(entry.destroy(entry.handle), "destroying a descriptor"); });
    }
    entries_.clear();
    tensor_count_ = 0;
  }

  std::vector<Entry> entries_;
  const void* workspace_ = nullptr;
  std::size_t tensor_count_ = 0;
  bool uses_workspace_ = false;
};

// Each overload of `describe` turns a value into the argument of a C function.

template <class T>
  requires std::is_arithmetic_v<T> || std::is_enum_v<T>
T describe(Descriptors& /*descriptors*/, T value) noexcept {
  return value;
}

inline aclTensor* describe(Descriptors& descriptors, const Tensor& tensor) {
  return descriptors.tensor(tensor.place, tensor.layout, tensor.type);
}

inline aclTensor* describe(Descriptors& descriptors, const std::optional<Tensor>& tensor) {
  return tensor ? describe(descriptors, *tensor) : descriptors.no_tensor();
}

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
