// Test double of CANN: the part of acl_rt.h for pinning host memory.
#pragma once
