#pragma once

// Memory that processes share, on Ascend.

#include <cannpp/ascend.hpp>
#include <cannpp/backend/ascend/shared_memory.hpp>
#include <cannpp/runtime/sharing/physical_memory.hpp>
#include <cannpp/runtime/sharing/shared_buffer.hpp>
