#pragma once

#include <cannpp/ascend.hpp>
#include <cannpp/backend/ascend/devices.hpp>
