#pragma once

#include <cannpp/cuda.cuh>
#include <cannpp/profiler.hpp>
