// What the devices say about themselves and each other.

#include <set>
#include <utility>

#include "machine.hpp"

using namespace emulator;

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {"emulated GPU"};
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* possible, int device, int peer) {
  *possible = device != peer ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return in_context([&](CUctx_st& context, Lock&) {
    static std::set<std::pair<int, int>> enabled;
    if (flags != 0) return cudaErrorInvalidValue;
    if (peer == context.device) return cudaErrorInvalidDevice;
    return enabled.emplace(context.device, peer).second ? cudaSuccess : cudaErrorPeerAccessAlreadyEnabled;
  });
}
