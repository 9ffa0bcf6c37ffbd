#pragma once

// The part of the CUDA runtime for graphs.
