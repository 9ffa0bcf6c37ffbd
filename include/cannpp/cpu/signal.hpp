#pragma once

// Notifies, and waiting for or writing a value in memory, on Cpu.

#include <cannpp/backend/cpu/signal.hpp>
#include <cannpp/cpu.hpp>
#include <cannpp/runtime/signal/notify.hpp>
#include <cannpp/runtime/signal/value.hpp>
