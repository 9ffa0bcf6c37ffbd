#pragma once

// Memory that processes share, on Cuda.

#include <cannpp/backend/cuda/shared_memory.cuh>
#include <cannpp/cuda.cuh>
#include <cannpp/runtime/sharing/physical_memory.hpp>
#include <cannpp/runtime/sharing/shared_buffer.hpp>
