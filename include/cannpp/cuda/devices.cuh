#pragma once

#include <cannpp/backend/cuda/devices.cuh>
#include <cannpp/cuda.cuh>
