// The tests' kernel, as a binary for a GPU.

extern "C" __global__ void mix(float scale, unsigned char shift, unsigned short count, const float* x,
                               float* y) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    y[i] += scale * x[i] + shift;
  }
}
