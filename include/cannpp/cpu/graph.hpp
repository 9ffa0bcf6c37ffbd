#pragma once

#include <cannpp/backend/cpu/graph.hpp>
#include <cannpp/cpu.hpp>
#include <cannpp/runtime/graph.hpp>
