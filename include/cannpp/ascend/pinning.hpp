#pragma once

// PinScope on Ascend.

#include <cannpp/ascend.hpp>
// After the header above, which says what is missing if the backend cannot be compiled.
#include <cannpp/backend/ascend/pinning.hpp>
