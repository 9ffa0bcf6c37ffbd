#pragma once

#include <cannpp/ascend.hpp>
#include <cannpp/backend/ascend/graph.hpp>
#include <cannpp/runtime/graph.hpp>
