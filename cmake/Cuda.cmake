# nvcc for the project's own programs.

option(CANNPP_BUILD_CUDA "With the tests, build those of the CUDA backend and its benchmark" OFF)
if(NOT CANNPP_BUILD_CUDA)
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(WARNING "cannpp: no working nvcc was found, so the CUDA backend is tested on the emulator alone. "
                  "If nvcc refuses the default GCC, name an older one in CUDAHOSTCXX and delete the build folder.")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 90-real)
endif()
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)  # The last that nvcc knows.

# Builds all that nvcc compiles.
add_custom_target(cuda_programs)

# Gives one of the project's own programs the backend and the warnings.
function(cannpp_use_cuda name)
  add_dependencies(cuda_programs ${name})
  target_link_libraries(${name} PRIVATE cannpp::cuda)
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra,-Wconversion,-Wshadow>")
endfunction()
