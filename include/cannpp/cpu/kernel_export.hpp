#pragma once

// All that a shared object of kernels for Cpu includes. It needs neither fmt nor Highway.

#include <cannpp/backend/cpu/kernel_export.hpp>
