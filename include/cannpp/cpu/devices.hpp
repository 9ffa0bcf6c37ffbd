#pragma once

#include <cannpp/backend/cpu/devices.hpp>
#include <cannpp/cpu.hpp>
