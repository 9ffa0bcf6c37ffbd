#pragma once

#include <cannpp/backend/ascend/ops/attention_shapes.hpp>
#include <cannpp/backend/ascend/route.hpp>
#include <cannpp/ops/fused_bias_softmax.hpp>

#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_all.h>
#include <aclnnop/aclnn_eq_scalar.h>
#include <aclnnop/aclnn_masked_fill_scalar.h>
#include <aclnnop/aclnn_softmax.h>

#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

template <Real T>
struct Recipe<FusedBiasSoftmax<T>> {
  using Args = ArgsOf<FusedBiasSoftmax<T>, Ascend>;

  static void stock(Program& program, const Args& args) {
    const Tensor y = args.y;
    const Tensor logits = add_logits(program, args);
    std::optional<Tensor> masked;
    if (args.masked_rows == MaskedRows::zero) masked = add_masked_rows(program, logits);
    program.add<aclnnSoftmaxGetWorkspaceSize, aclnnSoftmax>(logits, std::int64_t{-1}, y);
    if (masked) {
      program.add<aclnnInplaceMaskedFillScalarGetWorkspaceSize, aclnnInplaceMaskedFillScalar>(y, *masked,
                                                                                              Scalar{0.0F});
    }
  }

  static Obstacle obstacle(const CustomContext& /*context*/, const Args& args) {
    constexpr std::int64_t widest = 4096;
    const std::int64_t width = args.x.shape().from_back(0);
    const auto [full, other] = slots(args);
    if (args.masked_rows != MaskedRows::nan) return "it cannot give zeros for a masked row";
    if (width > widest) return "rows are wider than 4096";
    if ((full && !is_full(*full, args)) || (other && !is_full(*other, args) && !is_per_head(*other, args))) {
      return "a bias broadcasts, other than one of them over the queries";
    }
    if (std::same_as<T, float> && full && other && !is_full(*other, args) && padded<T>(width) == widest) {
      return "these rows and biases may not fit on the chip";
    }
    const Obstacle obstacle = obstacle_in({args.x, args.y, full.value_or(args.x), other.value_or(args.x)});
    return obstacle.empty() ? obstacle_in_logits<T>(args.x.shape()) : obstacle;
  }

  static void custom(Program& program, const CustomOperator& custom, const Args& args) {
    auto [full, other] = slots(args);
    if (full) full = with_four_axes(*full);
    if (other) other = with_four_axes(*other);
    custom.add_to(program, with_four_axes(args.x), other, full, with_four_axes(args.y));
  }

 private:
  /// The custom operator adds a bias of the logits' shape, and then one that may be shared by a head's
  /// queries.
  struct Slots {
    std::optional<Tensor> full;
    std::optional<Tensor> other;
  };

  /// bias1 goes first, as it should, unless only the second slot can take it.
  static Slots slots(const Args& args) {
    if (args.bias1 && !is_full(*args.bias1, args)) return {args.bias2, args.bias1};
    return {args.bias1, args.bias2};
  }

  static bool is_full(const Tensor& bias, const Args& args) noexcept {
    return bias.layout.size() == args.x.size();
  }

  static bool is_per_head(const Tensor& bias, const Args& args) noexcept {
    const auto queries = static_cast<std::size_t>(args.x.shape().from_back(1));
    return bias.shape().from_back(1) == 1 && bias.layout.size() == args.x.size() / queries;
  }

  /// The sums are held in fp32, where a 16-bit mask neither overflows nor swallows the logits.
  static Tensor add_logits(Program& program, const Args& args) {
    Tensor logits = args.x;
    if (!args.bias1 && !args.bias2) return logits;
    if (!std::same_as<T, float>) logits = program.add_widened(logits);
    const Tensor sum = logits.place.in_workspace ? logits : program.temporary(logits.type, logits.shape());
    for (const auto* bias : {&args.bias1, &args.bias2}) {
      if (!*bias) continue;
      program.add<aclnnAddGetWorkspaceSize, aclnnAdd>(logits, Tensor{**bias}, Scalar{1.0F}, sum);
      logits = sum;
    }
    return logits;
  }

  /// True for each row that holds nothing but -inf.
  static Tensor add_masked_rows(Program& program, const Tensor& logits) {
    Shape one_per_row = logits.shape();
    one_per_row[one_per_row.size() - 1] = 1;
    const Tensor entries = program.temporary(element_type<bool>, logits.shape());
    Tensor rows = program.temporary(element_type<bool>, one_per_row);
    const Scalar mask{-std::numeric_limits<float>::infinity()};
    program.add<aclnnEqScalarGetWorkspaceSize, aclnnEqScalar>(logits, mask, entries);
    program.add<aclnnAllGetWorkspaceSize, aclnnAll>(entries, Array<std::int64_t>{-1}, true, rows);
    return rows;
  }
};

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
