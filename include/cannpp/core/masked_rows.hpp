#pragma once

#include <cannpp/core/version.hpp>

namespace cannpp::inline CANNPP_ABI {

/// What softmax makes of a row whose logits are all −inf.
enum class MaskedRows {
  nan,  ///< As PyTorch does.
  zero,
};

}  // namespace cannpp::inline CANNPP_ABI
