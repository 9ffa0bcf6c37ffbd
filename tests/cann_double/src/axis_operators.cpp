// Stock operators that work along an axis. The double reduces over the last axis only.
#include <aclnnop/aclnn_all.h>
#include <aclnnop/aclnn_batch_matmul.h>
#include <aclnnop/aclnn_cat.h>
#include <aclnnop/aclnn_softmax.h>
#include <aclnnop/aclnn_softmax_backward.h>
#include <aclnnop/aclnn_split_tensor.h>

#include <span>
#include <utility>

#include "elements.hpp"
#include "executor.hpp"

namespace cann_double {
namespace {

// These kernels use a workspace even for dense tensors, so that one that is missing or shared is noticed.
constexpr std::uint64_t reduction_workspace = 1024;

std::size_t axis_of(const Tensor& tensor, std::int64_t axis) {
  const std::int64_t rank = std::ssize(tensor.dims);
  require(rank <= 8 && axis >= -rank && axis < rank, invalid_argument,
          "the rank or the axis is out of range");
  return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

void require_last_axis(const aclTensor* handle, std::int64_t axis) {
  require(axis_of(tensor(handle), axis) + 1 == tensor(handle).dims.size(), invalid_argument,
          "the double reduces over the last axis only");
}

void require_floating(const aclTensor* handle, const Dims& dims) {
  const aclDataType type = tensor(handle).type;
  require(type == ACL_FLOAT || type == ACL_FLOAT16 || type == ACL_BF16, invalid_argument,
          "the data type is not supported");
  require(tensor(handle).dims == dims, invalid_argument, "the shapes do not match");
}

/// Rounds to the type that the kernel works in, as CANN does before it converts to the output's.
void store_through(aclDataType type, const Tensor& out, Values values) {
  if (type != out.type) {
    for (double& value : values) value = round_to(type, value);
  }
  store(out, values);
}

enum class Direction { join, split };

/// Copies between a whole tensor and the pieces that lie side by side in it along an axis.
Plan pieces_plan(const aclTensor* whole, const aclTensorList* pieces, std::int64_t axis,
                 Direction direction) {
  TensorHandles tensors = described<TensorHandles>(pieces);
  const std::size_t along = axis_of(tensor(whole), axis);
  std::int64_t length = 0;
  for (const aclTensor* piece : tensors) {
    Dims dims = tensor(piece).dims;
    length += std::exchange(dims[axis_of(tensor(piece), axis)], tensor(whole).dims[along]);
    require(dims == tensor(whole).dims && tensor(piece).type == tensor(whole).type, invalid_argument,
            "a piece does not fit the whole");
  }
  require(length == tensor(whole).dims[along], invalid_argument, "the pieces do not add up to the whole");
  tensors.push_back(whole);
  return {tensors, [=](const Tensors& all) {
            Tensor place = all.back();
            for (const Tensor& piece : std::span{all}.first(all.size() - 1)) {
              place.dims = piece.dims;
              direction == Direction::join ? copy_bits(place, piece) : copy_bits(piece, place);
              place.offset += piece.dims[along] * place.strides[along];
            }
          }};
}

}  // namespace
}  // namespace cann_double

using namespace cann_double;

aclnnStatus aclnnSoftmaxGetWorkspaceSize(const aclTensor* self, int64_t axis, aclTensor* out, uint64_t* bytes,
                                         aclOpExecutor** executor) {
  return phase_one(__func__, bytes, executor, [&] {
    require_last_axis(self, axis);
    for (const aclTensor* operand : TensorHandles{self, out}) require_floating(operand, tensor(self).dims);
    const auto kernel = [](const Tensors& t) {
      Values values = load(t[0]);
      softmax_rows(values, t[0].dims.back());
      store_through(t[0].type, t[1], std::move(values));
    };
    return Plan{{self, out}, kernel, Origin::stock, reduction_workspace};
  });
}

aclnnStatus aclnnSoftmaxBackwardGetWorkspaceSize(const aclTensor* gradient, const aclTensor* output,
                                                 int64_t axis, aclTensor* out, uint64_t* bytes,
                                                 aclOpExecutor** executor) {
  return phase_one(__func__, bytes, executor, [&] {
    require_last_axis(output, axis);
    const TensorHandles operands{gradient, output, out};
    for (const aclTensor* operand : operands) require_floating(operand, tensor(output).dims);
    require(tensor(gradient).type == tensor(output).type, invalid_argument, "the inputs differ in type");
    const auto kernel = [](const Tensors& t) {
      Values values = load(t[0]);
      softmax_backward_rows(values, load(t[1]), t[0].dims.back());
      store_through(t[0].type, t[2], std::move(values));
    };
    return Plan{operands, kernel, Origin::stock, reduction_workspace};
  });
}

aclnnStatus aclnnBatchMatMulGetWorkspaceSize(const aclTensor* self, const aclTensor* other, aclTensor* out,
                                             int8_t cube_math_type, uint64_t* bytes,
                                             aclOpExecutor** executor) {
  return phase_one(__func__, bytes, executor, [&] {
    const Dims& left = tensor(self).dims;
    const Dims& right = tensor(other).dims;
    require(left.size() == 3 && right.size() == 3, invalid_argument, "the inputs must have 3 axes");
    require(left[2] > 0, invalid_argument, "the double does not multiply over an empty axis");
    require_floating(self, left);
    require_floating(other, {left[0], left[2], right[2]});
    require_floating(out, {left[0], left[1], right[2]});
    const auto kernel = [cube_math_type](const Tensors& t) {
      Tensor transposed = t[1];
      std::swap(transposed.dims[1], transposed.dims[2]);
      std::swap(transposed.strides[1], transposed.strides[2]);
      std::array operands{load(t[0]), load(transposed)};
      for (Values& operand : operands) {  // every mode but 0 leaves fp32 with a 10-bit fraction
        for (double& value : operand) value = cube_math_type == 0 ? value : round_to(ACL_FLOAT16, value);
      }
      store_through(t[0].type, t[2],
                    times_transposed(operands[0], operands[1], t[2].dims[1], t[2].dims[2], t[0].dims[2]));
    };
    return Plan{{self, other, out}, kernel, Origin::stock, reduction_workspace};
  });
}

aclnnStatus aclnnAllGetWorkspaceSize(const aclTensor* self, const aclIntArray* axes, bool keep_axes,
                                     aclTensor* out, uint64_t* bytes, aclOpExecutor** executor) {
  return phase_one(__func__, bytes, executor, [&] {
    require(described<Dims>(axes).size() == 1, invalid_argument, "the double reduces over one axis");
    require_last_axis(self, described<Dims>(axes)[0]);
    Dims dims = tensor(self).dims;
    dims.back() = 1;
    if (!keep_axes) dims.pop_back();
    require(tensor(out).dims == dims && tensor(out).type == ACL_BOOL, invalid_argument,
            "the output has the wrong shape or type");
    const auto kernel = [](const Tensors& t) {
      const Values values = load(t[0]);
      Values all(static_cast<std::size_t>(t[1].count()), 1);
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (values[i] == 0) all[i / static_cast<std::size_t>(t[0].dims.back())] = 0;
      }
      store(t[1], all);
    };
    return Plan{{self, out}, kernel, Origin::stock, reduction_workspace};
  });
}

aclnnStatus aclnnCatGetWorkspaceSize(const aclTensorList* tensors, int64_t axis, aclTensor* out,
                                     uint64_t* bytes, aclOpExecutor** executor) {
  return phase_one(__func__, bytes, executor,
                   [&] { return pieces_plan(out, tensors, axis, Direction::join); });
}

aclnnStatus aclnnSplitTensorGetWorkspaceSize(const aclTensor* self, uint64_t section, int64_t axis,
                                             aclTensorList* out, uint64_t* bytes, aclOpExecutor** executor) {
  return phase_one(__func__, bytes, executor, [&] {
    Plan plan = pieces_plan(self, out, axis, Direction::split);
    const Tensor& first = tensor(plan.tensors.front());
    require(std::cmp_equal(first.dims[axis_of(first, axis)], section), invalid_argument,
            "the first output is not one section long");
    return plan;
  });
}

CANN_DOUBLE_PHASE_TWO(aclnnSoftmax)
CANN_DOUBLE_PHASE_TWO(aclnnSoftmaxBackward)
CANN_DOUBLE_PHASE_TWO(aclnnBatchMatMul)
CANN_DOUBLE_PHASE_TWO(aclnnAll)
CANN_DOUBLE_PHASE_TWO(aclnnCat)
CANN_DOUBLE_PHASE_TWO(aclnnSplitTensor)
