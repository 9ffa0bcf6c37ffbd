#pragma once

#include <cannpp/ascend.hpp>
#include <cannpp/backend/ascend/profiler.hpp>
#include <cannpp/profiler.hpp>
