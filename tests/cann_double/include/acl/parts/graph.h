// Test double of CANN: the part of acl_rt.h for graphs.
#pragma once
