option(CANNPP_BENCHMARK_PEERS "Compare with oneDNN, PyTorch and VOLK (1.3 GB from conda-forge)" ON)
set(CANNPP_PEERS_PREFIX "" CACHE PATH "A conda prefix that already has libtorch, onednn and volk")
set(CANNPP_PEERS_ARCH native CACHE STRING "The -march of the hand-written loops that help the peers")

cannpp_add_program(operator_benchmark operators.cpp)
cannpp_add_program(runtime_benchmark runtime.cpp)
cannpp_add_program(family_benchmark families.cpp)
set(benchmarks operator_benchmark runtime_benchmark)

set(peers "${CANNPP_PEERS_PREFIX}")
if(CANNPP_BENCHMARK_PEERS AND NOT peers)
  cannpp_conda_prefix(peers peers "libtorch>=2.14=cpu*" onednn volk)
endif()

if(CANNPP_BENCHMARK_PEERS AND peers)
  add_library(peer_options INTERFACE)
  target_include_directories(peer_options INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
  # The peers get every optimisation; cannpp, in the programs themselves, gets plain -O2. Their headers come after all
  # others, because the prefix has its own copy of fmt.
  target_compile_options(peer_options INTERFACE -O3 -fopenmp "-idirafter${peers}/include")
  target_link_libraries(peer_options INTERFACE cannpp::cannpp)

  add_library(peers STATIC peers/aten.cpp peers/onednn.cpp peers/setup.cpp peers/volk.cpp)
  target_include_directories(peers PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_compile_definitions(peers INTERFACE CANNPP_BENCHMARK_PEERS)
  target_link_directories(peers PUBLIC "${peers}/lib")
  # One OpenMP runtime for all of them, so that their threads do not compete.
  target_link_libraries(peers PRIVATE peer_options PUBLIC torch_cpu c10 dnnl volk omp)

  function(add_loops name)
    add_library(${name} OBJECT peers/loops.cpp)
    target_compile_definitions(${name} PRIVATE LOOPS=${name})
    target_compile_options(${name} PRIVATE ${ARGN})
    target_link_libraries(${name} PRIVATE peer_options)
    target_link_libraries(peers PRIVATE ${name})
  endfunction()
  add_loops(native_loops -march=${CANNPP_PEERS_ARCH})
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_loops(avx2_loops -march=haswell -maes)  # Highway counts AES as part of AVX2.
  endif()

  foreach(program ${benchmarks})
    target_link_libraries(${program} PRIVATE peers)
  endforeach()
else()
  message(STATUS "cannpp: the benchmarks will run without peers")
endif()

add_custom_target(compile_time_benchmark
  COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${CMAKE_CXX_COMPILER}"
          "-DINCLUDES=$<TARGET_PROPERTY:runtime_benchmark,INCLUDE_DIRECTORIES>"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/compile_time.cmake"
  USES_TERMINAL VERBATIM)
add_dependencies(compile_time_benchmark ${benchmarks} family_benchmark)  # So that no other compiler runs beside it.

add_custom_target(benchmark COMMAND runtime_benchmark COMMAND family_benchmark COMMAND operator_benchmark USES_TERMINAL)
add_dependencies(benchmark compile_time_benchmark)

if(NOT TARGET cann_double)
  add_subdirectory(../tests/cann_double cann_double EXCLUDE_FROM_ALL)
endif()
cannpp_add_program(ascend_overhead ascend_overhead.cpp)
target_link_libraries(ascend_overhead PRIVATE ascend_on_double)
