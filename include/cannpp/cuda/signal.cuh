#pragma once

// Waiting for or writing a value in memory, on Cuda, which has no notifies.

#include <cannpp/backend/cuda/signal.cuh>
#include <cannpp/cuda.cuh>
#include <cannpp/runtime/signal/notify.hpp>
#include <cannpp/runtime/signal/value.hpp>
