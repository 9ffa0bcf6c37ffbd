#pragma once

#include <cannpp/ascend.hpp>
#include <cannpp/backend/ascend/callback.hpp>
#include <cannpp/runtime/callback_queue.hpp>
