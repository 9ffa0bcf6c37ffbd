#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/shape.hpp>
#include <cannpp/runtime/operand.hpp>

#include <cstddef>

// Building blocks for an operator's `validate`. Each passes an optional tensor that was left out.
namespace cannpp::inline CANNPP_ABI {

template <Backend B>
void require_rank(const Operand<B>& tensor, std::size_t least) {
  if (tensor.view != nullptr && tensor.view->rank() < least) {
    refuse("{} has shape {}, but needs at least rank {}", tensor.name, tensor.view->shape(), least);
  }
}

template <Backend B>
void require_same_shape(const Operand<B>& tensor, const Operand<B>& model) {
  if (tensor.view != nullptr && tensor.view->shape() != model.view->shape()) {
    refuse("{} has shape {}, but {} has shape {}", tensor.name, tensor.view->shape(), model.name,
           model.view->shape());
  }
}

template <Backend B>
void require_broadcast(const Operand<B>& tensor, const Operand<B>& model) {
  if (tensor.view != nullptr && !broadcasts_to(tensor.view->shape(), model.view->shape())) {
    refuse("{} has shape {}, which does not broadcast to shape {} of {}", tensor.name, tensor.view->shape(),
           model.view->shape(), model.name);
  }
}

/// The outer axes may have any strides, but neighbours along the last one must be neighbours in memory.
template <Backend B>
void require_dense_rows(const Operand<B>& tensor) {
  const AnyView<B>* view = tensor.view;
  if (view == nullptr || view->layout().contiguous()) return;
  if (view->shape().from_back(0) > 1 && view->strides().from_back(0) != 1) {
    refuse("{} has shape {} and strides {}, but its last axis must have stride 1", tensor.name, view->shape(),
           view->strides());
  }
}

/// The same for a tensor that broadcasts, whose last axis may also repeat one element with stride 0.
template <Backend B>
void require_dense_or_repeated_rows(const Operand<B>& tensor) {
  if (tensor.view != nullptr && tensor.view->layout().broadcast_stride(0) != 0) require_dense_rows(tensor);
}

}  // namespace cannpp::inline CANNPP_ABI
