#pragma once

// Notifies, and waiting for or writing a value in memory, on Ascend.

#include <cannpp/ascend.hpp>
#include <cannpp/backend/ascend/signal.hpp>
#include <cannpp/runtime/signal/notify.hpp>
#include <cannpp/runtime/signal/value.hpp>
