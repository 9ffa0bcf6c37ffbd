#pragma once

// The complex products. They differ in their formula alone, which the number of tensors selects.

#include <cannpp/backend/cuda/kernels/indexing.cuh>
#include <cannpp/backend/cuda/kernels/intrinsics.cuh>
#include <cannpp/backend/cuda/kernels/pack.cuh>

#include <cuda_runtime.h>

#include <cstddef>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

/// The tensors are cut into runs, along which each is dense or repeats one element, and the runs into packs.
template <std::size_t Inputs, std::size_t Outputs>
struct ComplexProblem {
  static constexpr unsigned threads = 256;
  static constexpr unsigned floats_per_element = Outputs == 1 ? 2 : 1;

  Indexer<Inputs + Outputs> runs;
  Divisor packs_per_run;
  std::size_t run_floats;
  std::size_t packs;
  bool conjugate_v = false;
  bool repeats[Inputs]{};
  const float* inputs[Inputs]{};
  float* outputs[Outputs]{};
};

using Floats = Pack<float>;

/// (re, im) = a·b, or a·conj(b).
__device__ inline void multiply_complex(float ar, float ai, float br, float bi, bool conjugate, float& re,
                                        float& im) {
  if (conjugate) bi = negate(bi);
  re = multiply_add(ar, br, negate(multiply(ai, bi)));
  im = multiply_add(ai, br, multiply(ar, bi));
}

/// Interleaved: u, v → w.
__device__ inline void complex_formula(const Floats (&in)[2], float (&out)[1][4], bool conjugate_v) {
  for (unsigned i = 0; i < Floats::size; i += 2) {
    multiply_complex(in[0][i], in[0][i + 1], in[1][i], in[1][i + 1], conjugate_v, out[0][i], out[0][i + 1]);
  }
}

/// Planes: u, v → w.
__device__ inline void complex_formula(const Floats (&in)[4], float (&out)[2][4], bool conjugate_v) {
  for (unsigned i = 0; i < Floats::size; ++i) {
    multiply_complex(in[0][i], in[1][i], in[2][i], in[3][i], conjugate_v, out[0][i], out[1][i]);
  }
}

/// Planes: gw, u, v → gu, gv.
__device__ inline void complex_formula(const Floats (&in)[6], float (&out)[4][4], bool /*conjugate_v*/) {
  for (unsigned i = 0; i < Floats::size; ++i) {
    multiply_complex(in[0][i], in[1][i], in[4][i], in[5][i], true, out[0][i], out[1][i]);
    multiply_complex(in[0][i], in[1][i], in[2][i], in[3][i], true, out[2][i], out[3][i]);
  }
}

/// A unit is one pack for each thread. A thread reads before it writes, so any input may be an output.
template <std::size_t Inputs, std::size_t Outputs>
__global__ void complex_kernel(const __grid_constant__ ComplexProblem<Inputs, Outputs> problem, Share share) {
  constexpr unsigned parts = ComplexProblem<Inputs, Outputs>::floats_per_element;
  for (std::size_t unit = share.begin(); unit < share.end(); ++unit) {
    const std::size_t pack = unit * blockDim.x + threadIdx.x;
    if (pack >= problem.packs) return;
    const Division place = problem.packs_per_run.divide(pack);
    const Offsets<Inputs + Outputs> run = problem.runs(place.quotient);
    const std::size_t first = place.remainder * Floats::size;
    const unsigned count = remaining(problem.run_floats, first, Floats::size);

    Floats in[Inputs];
#pragma unroll
    for (std::size_t k = 0; k < Inputs; ++k) {
      const float* const start = problem.inputs[k] + run.of[k] * parts;
      in[k] = problem.repeats[k] ? Floats::of({start[0], start[parts - 1], start[0], start[parts - 1]})
                                 : Floats::load_some(start + first, count);
    }
    float out[Outputs][Floats::size];
    complex_formula(in, out, problem.conjugate_v);
#pragma unroll
    for (std::size_t k = 0; k < Outputs; ++k) {
      Floats::of(out[k]).store_some(problem.outputs[k] + run.of[Inputs + k] * parts + first, count);
    }
  }
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
