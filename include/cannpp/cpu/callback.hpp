#pragma once

#include <cannpp/backend/cpu/callback.hpp>
#include <cannpp/cpu.hpp>
#include <cannpp/runtime/callback_queue.hpp>
