set(portable_tests ${runtime_tests} ${operator_tests} kernels.cpp libraries.cpp)

# Builds plugin.hpp's shared library for a test program.
function(add_plugin program source)
  add_library(${program}_plugin SHARED "${source}")
  target_link_libraries(${program}_plugin PRIVATE cannpp::cannpp)
  target_include_directories(${program}_plugin PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  set_target_properties(${program}_plugin PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  target_link_libraries(${program} PRIVATE ${program}_plugin)
endfunction()

# On a GPU. Without one, every test is reported as skipped.
if(CMAKE_CUDA_COMPILER)
  write_unit(on_gpu.cu ${portable_tests} ${family_tests} gpu.cu)
  cannpp_add_tests(cuda_tests cuda "${CMAKE_CURRENT_BINARY_DIR}/on_gpu.cu")
  cannpp_use_cuda(cuda_tests)
  target_compile_definitions(cuda_tests PRIVATE CANNPP_TEST_THINNING=1)
  write_unit(plugin.cu plugin.cpp)
  add_plugin(cuda_tests "${CMAKE_CURRENT_BINARY_DIR}/plugin.cu")
  cannpp_use_cuda(cuda_tests_plugin)

  # It kills its process's context, so it is hidden from a run of the whole program.
  add_test(NAME "cuda: a fault loses the device" COMMAND cuda_tests "[fault]")
  set_tests_properties("cuda: a fault loses the device" PROPERTIES LABELS cuda SKIP_RETURN_CODE 4)

  # The example with its backend changed, and a second unit to show that the headers define nothing twice.
  set(example "${PROJECT_SOURCE_DIR}/examples/two_phases.cpp")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${example}")
  file(READ "${example}" source)
  string(REPLACE "cpu.hpp" "cuda.cuh" source "${source}")
  string(REPLACE "= Cpu" "= Cuda" source "${source}")
  file(CONFIGURE OUTPUT two_phases.cu CONTENT "${source}" @ONLY)
  write_unit(second_unit.cu cannpp/cuda.cuh)
  cannpp_add_program(cuda_two_phases "${CMAKE_CURRENT_BINARY_DIR}/two_phases.cu"
                     "${CMAKE_CURRENT_BINARY_DIR}/second_unit.cu")
  cannpp_use_cuda(cuda_two_phases)

  get_filename_component(nvcc_folder "${CMAKE_CUDA_COMPILER}" DIRECTORY)
  find_program(CANNPP_CUOBJDUMP cuobjdump HINTS "${nvcc_folder}")
  if(NOT CANNPP_CUOBJDUMP)
    cannpp_conda_prefix(disassembler disassembler cuda-cuobjdump cuda-nvdisasm)
    find_program(CANNPP_CUOBJDUMP cuobjdump PATHS "${disassembler}/bin" NO_DEFAULT_PATH)
  endif()
  add_test(NAME "cuda: machine code" COMMAND "${CMAKE_COMMAND}" "-DCUOBJDUMP=${CANNPP_CUOBJDUMP}"
           -DPROGRAM=$<TARGET_FILE:cuda_tests> -P "${CMAKE_CURRENT_SOURCE_DIR}/machine_code.cmake")
  set_tests_properties("cuda: machine code" PROPERTIES LABELS cuda SKIP_REGULAR_EXPRESSION "no cuobjdump")

  add_subdirectory("${PROJECT_SOURCE_DIR}/benchmarks/cuda" "${PROJECT_BINARY_DIR}/benchmarks/cuda")
endif()

# On the host: the same backend and kernels over an emulated runtime, under ASan and UBSan.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  file(GLOB emulator CONFIGURE_DEPENDS emulator/*.cpp)
  write_unit(emulated.cpp ${portable_tests} runtime.cpp indexing.cpp)
  cannpp_add_tests(cuda_emulated_tests cuda-emulated "${CMAKE_CURRENT_BINARY_DIR}/emulated.cpp" ${emulator})
  cannpp_add_families(cuda_emulated_tests)
  add_plugin(cuda_emulated_tests plugin.cpp)
  target_link_libraries(cuda_emulated_tests PRIVATE ${CMAKE_DL_LIBS})
  target_compile_definitions(cuda_emulated_tests PRIVATE CANNPP_TEST_THINNING=3)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  foreach(target cuda_emulated_tests cuda_emulated_tests_plugin)
    target_include_directories(${target} PRIVATE emulator/include)
    target_compile_options(${target} PRIVATE ${sanitizers} -O1 -ffp-contract=off -Wno-unknown-pragmas)
    target_link_options(${target} PRIVATE ${sanitizers})
  endforeach()
endif()
