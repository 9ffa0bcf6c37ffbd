#pragma once

// The part of the CUDA runtime for kernels in binary files.
