// The peers' threads and instruction sets.

#include "peers.hpp"

#include <cannpp/core/error.hpp>

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <c10/core/InferenceMode.h>
#include <omp.h>
#include <sched.h>
#include <volk/volk.h>
#include <oneapi/dnnl/dnnl.hpp>

#include <cstdlib>
#include <span>
#include <vector>

extern "C" void kmp_set_blocktime(int milliseconds);  // Of LLVM's OpenMP, which GCC's header does not know.

namespace cannpp::bench {
namespace {

const Loops* chosen_loops = &native_loops;

}  // namespace

const Loops& loops() { return *chosen_loops; }

void set_peer_threads(std::size_t threads) {
  static const c10::InferenceMode no_autograd;
  at::set_num_threads(static_cast<int>(threads));
  omp_set_num_threads(static_cast<int>(threads));
  // Threads spin for 2 ms before they sleep: far longer than between two calls, and short enough to wait out.
  kmp_set_blocktime(2);
}

void spread_peer_threads() {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<std::size_t> cpus;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
#pragma omp parallel
  {
    cpu_set_t own{};
    CPU_SET(cpus[static_cast<std::size_t>(omp_get_thread_num()) % cpus.size()], &own);
    ::sched_setaffinity(0, sizeof own, &own);
#pragma omp barrier
    ::sched_setaffinity(0, sizeof allowed, &allowed);
  }
}

void hold_peers_to_avx2() {
#if defined(__x86_64__)
  chosen_loops = &avx2_loops;
#endif
  ::setenv("ONEDNN_MAX_CPU_ISA", "AVX2", 1);
  ::setenv("ATEN_CPU_CAPABILITY", "avx2", 1);
  ::setenv("MKL_ENABLE_INSTRUCTIONS", "AVX2", 1);  // ATen's matrix product.

  if (loops().instruction_set != "AVX2") refuse("the peers' loops use {}", loops().instruction_set);
  if (dnnl::get_effective_cpu_isa() != dnnl::cpu_isa::avx2) refuse("oneDNN is not held to AVX2");
  if (at::get_cpu_capability() != "AVX2") refuse("ATen uses {}", at::get_cpu_capability());
  // VOLK has no such setting, and needs none while it has no wider code for these products.
  for (const volk_func_desc_t& kernel :
       {volk_32fc_x2_multiply_32fc_get_func_desc(), volk_32fc_x2_multiply_conjugate_32fc_get_func_desc()}) {
    for (const std::string_view name : std::span{kernel.impl_names, kernel.n_impls}) {
      if (name.find("avx512") != std::string_view::npos) refuse("VOLK may choose its {} kernel", name);
    }
  }
}

}  // namespace cannpp::bench
