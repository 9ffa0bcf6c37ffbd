#pragma once

// Memory that processes share, on Cpu.

#include <cannpp/backend/cpu/shared_memory.hpp>
#include <cannpp/cpu.hpp>
#include <cannpp/runtime/sharing/physical_memory.hpp>
#include <cannpp/runtime/sharing/shared_buffer.hpp>
