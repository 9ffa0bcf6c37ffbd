#pragma once

#include <cannpp/cpu.hpp>
#include <cannpp/profiler.hpp>
