#pragma once

// Views from std::mdspan and its look-alikes, on any backend.

#include <cannpp/interop/mdspan.hpp>
