#pragma once

// The user's own kernels on Ascend, from the object files that Ascend C's compiler writes.

#include <cannpp/ascend.hpp>
#include <cannpp/backend/ascend/kernel_module.hpp>
