#pragma once

// The part of the CUDA runtime for pinning host memory.
