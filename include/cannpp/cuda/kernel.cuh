#pragma once

// The user's own kernels on Cuda, from cubin, fatbin and PTX files.

#include <cannpp/backend/cuda/kernel_module.cuh>
#include <cannpp/cuda.cuh>
