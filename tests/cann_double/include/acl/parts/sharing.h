// Test double of CANN: the part of acl_rt.h for memory and signals that processes share.
#pragma once
