#pragma once

// One thread per device, on any backend.

#include <cannpp/runtime/per_device.hpp>
