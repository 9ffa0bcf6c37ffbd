#pragma once

// PinScope on Cpu.

#include <cannpp/cpu.hpp>
// After the header above, which says what is missing if the backend cannot be compiled.
#include <cannpp/backend/cpu/pinning.hpp>
