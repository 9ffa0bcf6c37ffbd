// Registered host memory. Only the asynchronous copies tell it from pageable memory.
#pragma once

#include <cstddef>

namespace cann_double {

/// CANN judges a copy by its first address alone.
bool is_registered(const void* address);

/// A misuse unless the bytes lie in one live registration. No manual says that a copy may span two.
void require_registered(const void* address, std::size_t bytes);

}  // namespace cann_double
