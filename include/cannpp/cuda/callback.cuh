#pragma once

#include <cannpp/cuda.cuh>
#include <cannpp/runtime/callback_queue.hpp>
#include <cannpp/runtime/failure_callback.hpp>
