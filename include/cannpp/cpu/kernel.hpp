#pragma once

// The user's own kernels on Cpu: C++ callables, and functions in shared objects.

#include <cannpp/backend/cpu/kernel_callable.hpp>
#include <cannpp/backend/cpu/kernel_module.hpp>
#include <cannpp/front_end.hpp>
