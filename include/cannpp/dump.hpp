#pragma once

// Dump, for every backend. Include the backend's header too.

#include <cannpp/observe/dump/dump.hpp>
