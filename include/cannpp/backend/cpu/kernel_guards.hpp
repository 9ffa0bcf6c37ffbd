#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/kernel_signature.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace cannpp::inline CANNPP_ABI::cpu::detail {

/// Copies of a kernel's memory, each between two guard zones, for the kernel to run on instead. A stray write
/// then harms no neighbour, and is found whoever allocated the memory and however little of it the view is.
class GuardedArguments {
 public:
  explicit GuardedArguments(std::span<const KernelArgument> originals)
      : arguments_{originals.begin(), originals.end()} {
    copies_.reserve(arguments_.size());
    for (KernelArgument& argument : arguments_) {
      if (!argument.parameter.is_pointer()) continue;
      // An output may be an input too, and then the kernel must see one memory.
      auto copy = std::ranges::find_if(copies_, [&](const Copy& known) {
        return known.original.data == argument.data && known.original.bytes == argument.bytes;
      });
      if (copy == copies_.end()) copy = copies_.emplace(copy, argument, copies_.size());
      if (is_written(argument)) copy->original = argument;
      argument.data = copy->data();
    }
  }

  [[nodiscard]] std::span<const KernelArgument> arguments() const noexcept { return arguments_; }

  /// Gives the originals what the kernel wrote, unless it wrote where it may not. That throws.
  void commit() {
    for (Copy& copy : copies_) copy.check();
    for (Copy& copy : copies_) {
      if (!is_written(copy.original)) continue;
      std::copy_n(copy.data(), copy.original.bytes, static_cast<std::byte*>(copy.original.data));
    }
  }

 private:
  static bool is_written(const KernelArgument& argument) noexcept {
    return argument.parameter.role == KernelParameter::Role::written;
  }

  class Copy {
   public:
    Copy(const KernelArgument& argument, std::size_t seed)
        : original{argument},
          seed_{seed},
          guard_{std::clamp<std::size_t>(argument.bytes, 64 << 10, 16 << 20)},
          storage_(2 * guard_ + argument.bytes + allocation_alignment) {
      const auto address = [](const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
      start_ = guard_ + (address(original.data) - address(&storage_[guard_])) % allocation_alignment;
      for (std::size_t at = 0; at < start_; ++at) storage_[at] = pattern(at);
      std::copy_n(static_cast<const std::byte*>(original.data), original.bytes, data());
      for (std::size_t at = start_ + original.bytes; at < storage_.size(); ++at) storage_[at] = pattern(at);
    }

    std::byte* data() noexcept { return &storage_[start_]; }

    void check() {
      const std::size_t element = original.parameter.type.size;
      const std::size_t count = original.bytes / element;
      for (std::size_t at = start_ + original.bytes; at < storage_.size(); ++at) {
        if (storage_[at] == pattern(at)) continue;
        refuse("a write past the end of {}, to element {} of {}", original.name, (at - start_) / element,
               count);
      }
      for (std::size_t at = start_; at-- > 0;) {
        if (storage_[at] == pattern(at)) continue;
        refuse("a write before the start of {}, to element -{} of {}", original.name,
               (start_ - at - 1) / element + 1, count);
      }
      if (!is_written(original) && count > 0 && std::memcmp(data(), original.data, original.bytes) != 0) {
        refuse("a write to {}, which was declared as read", original.name);
      }
    }

    KernelArgument original;

   private:
    /// Differs by place and argument, so that a kernel which copies one guard to another is found. As floats
    /// the bytes make numbers of like size, so that adding or scaling them changes them too.
    [[nodiscard]] std::byte pattern(std::size_t at) const noexcept {
      constexpr std::uint64_t golden_ratio = 0x9E37'79B9'7F4A'7C15;
      return static_cast<std::byte>(0x3C + ((at - start_ + seed_ * 1'000'003) * golden_ratio >> 61));
    }

    std::size_t seed_;
    std::size_t guard_;
    std::vector<std::byte> storage_;
    std::size_t start_ = 0;
  };

  std::vector<KernelArgument> arguments_;
  std::vector<Copy> copies_;
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
