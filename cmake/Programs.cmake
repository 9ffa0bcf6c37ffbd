# How the project's own programs are built. None of this reaches a project that only uses the library.

# A build for CUDA is exempt: a GPU machine may have only the older GCC that nvcc needs, which builds cuda_programs.
set(least_GNU 16)
set(least_Clang 22)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${least_${CMAKE_CXX_COMPILER_ID}}" AND NOT CANNPP_BUILD_CUDA)
  message(FATAL_ERROR "cannpp's own programs need GCC ${least_GNU} or Clang ${least_Clang}, and ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}. Set CXX, or turn off CANNPP_BUILD_TESTS and CANNPP_BUILD_EXAMPLES.")
endif()

set(CMAKE_CXX_STANDARD 23)  # The library, and all else that nvcc compiles, keeps to C++20.
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# CI turns these into errors with CMAKE_COMPILE_WARNING_AS_ERROR.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wconversion;-Wshadow>")

# GCC would spend a tenth of its time collecting garbage.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=1048576>")

function(cannpp_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE cannpp::cannpp)
endfunction()

# For programs that compute little. Optimising them would take most of the test command's time.
function(cannpp_compile_quickly)
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
endfunction()
