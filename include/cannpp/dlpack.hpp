#pragma once

// Views from and to DLPack, on any backend. Only this file needs DLPack's own header.

#if !__has_include(<dlpack/dlpack.h>)
#error "<cannpp/dlpack.hpp> needs <dlpack/dlpack.h>: install DLPack, or configure with CANNPP_FETCH_DLPACK=ON"
#endif

#include <cannpp/interop/dlpack_export.hpp>
#include <cannpp/interop/dlpack_import.hpp>
