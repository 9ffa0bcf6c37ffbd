#pragma once

// The part of the CUDA runtime for memory and signals that processes share.
