// Test double of CANN: the part of acl_rt.h for kernels in binary files.
#pragma once
