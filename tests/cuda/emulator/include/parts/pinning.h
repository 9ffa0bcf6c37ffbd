#pragma once

// The part of the CUDA runtime for pinning host memory.

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

inline constexpr unsigned cudaHostRegisterDefault = 0;
inline constexpr unsigned cudaHostRegisterReadOnly = 8;

cudaError_t cudaHostRegister(void* data, std::size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void* data);

// NOLINTEND(readability-identifier-naming)
