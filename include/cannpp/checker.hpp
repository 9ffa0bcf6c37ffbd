#pragma once

// Finds missing synchronisation, and reads of memory that nothing wrote, on every backend.

#include <cannpp/front_end.hpp>
#include <cannpp/observe/checker.hpp>
