#pragma once

// PinScope on Cuda.

#include <cannpp/cuda.cuh>
// After the header above, which says what is missing if the backend cannot be compiled.
#include <cannpp/backend/cuda/pinning.cuh>
