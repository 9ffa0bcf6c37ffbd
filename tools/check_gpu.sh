#!/usr/bin/env bash
# Builds, tests, sanitizes and benchmarks the CUDA backend on a GPU machine, with no network.
#
#   tools/check_gpu.sh gather    on a machine with a network: puts fmt, Highway and Catch2 into build/gpu-deps
#   tools/check_gpu.sh           on the GPU machine, with that folder or with those libraries installed
#
# Logs and the benchmark's table go to $OUT, by default build/gpu/results. Each step has a time limit, and
# together they come to less than 10 minutes. Once the GPU answers, a failed step does not stop the later ones.
set -euo pipefail
cd "$(dirname "$0")/.."

deps=$PWD/build/gpu-deps
build=build/gpu
out=${OUT:-$build/results}

gather() {
  cmake -S . -B build/gpu-gather --log-level=WARNING
  mkdir -p "$deps"/{include,lib}
  shopt -s nullglob
  local headers=(build/gpu-gather/conda/*/include/{fmt,hwy,catch2}/)
  ((${#headers[@]} == 3)) || {
    echo "gather needs micromamba, mamba or conda, and no other copy of the libraries on CMake's search path" >&2
    exit 1
  }
  cp -r "${headers[@]}" "$deps/include"
  for prefix in build/gpu-gather/conda/*; do
    cp -a "$prefix"/lib/{cmake,lib{fmt,hwy,Catch2,stdc++.so,gcc_s.so}*} "$deps/lib"
  done
  du -sh "$deps"
}

failed=()

# step <name> <seconds> <command...>
step() {
  local name=$1 seconds=$2
  shift 2
  echo "== $name, after $SECONDS s"
  timeout "$seconds" "$@" >"$out/$name.log" 2>&1 && return
  failed+=("$name")
  tail -n 30 "$out/$name.log"
  return 1
}

check() {
  export PATH=$PATH:/usr/local/cuda/bin  # NVIDIA's packages leave nvcc and compute-sanitizer off the path.
  mkdir -p "$out"
  step gpu 10 nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader
  step configure 30 cmake -S . -B $build -DCANNPP_BUILD_CUDA=ON -DCANNPP_DOWNLOAD_DEPENDENCIES=OFF \
    -DCMAKE_PREFIX_PATH="$deps" -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-native}" -DCMAKE_CUDA_FLAGS="-O1 -lineinfo"
  step build 170 cmake --build $build -j --target cuda_programs

  local tests=$build/tests/cuda/cuda_tests
  step device 10 $tests "[gpu]~[large]~[fault]"  # Fails if all are skipped, as they are when CUDA sees no GPU.
  step tests 90 ctest --test-dir $build -L '^cuda$' -j 4 --timeout 40 --output-on-failure || true
  for tool in memcheck racecheck; do
    step $tool 45 compute-sanitizer --tool $tool --error-exitcode 1 $tests "[kernels]" || true
  done

  step benchmark 30 $build/benchmarks/cuda/cuda_benchmark "${SEED:-1}" || true
  if grep '^{' "$out/benchmark.log" >"$out/cases.jsonl"; then
    step report 160 python3 benchmarks/cuda/report.py "$out/cases.jsonl" || true
    cat "$out"/{gpu,report}.log
  fi

  echo "== done after $SECONDS s; failed: ${failed[*]:-nothing}"
  ((${#failed[@]} == 0))
}

case ${1:-check} in
  gather) gather ;;
  check) check ;;
  *) echo "usage: $0 [gather]" >&2 && exit 2 ;;
esac
