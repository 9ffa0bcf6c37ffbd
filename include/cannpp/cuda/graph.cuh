#pragma once

#include <cannpp/backend/cuda/graph.cuh>
#include <cannpp/cuda.cuh>
#include <cannpp/runtime/graph.hpp>
