cannpp_add_example(callable_kernel callable.cpp CPU_ONLY)

add_library(add_kernel MODULE add.cpp)
target_link_libraries(add_kernel PRIVATE cannpp::cannpp)

if(TARGET cuda_programs)
  add_library(add_kernel_for_gpu OBJECT add.cu)
  add_dependencies(cuda_programs add_kernel_for_gpu)
endif()

function(set_example_binary example binary)
  add_dependencies(${example} ${binary})
  target_compile_definitions(${example} PRIVATE KERNEL_BINARY="$<TARGET_FILE:${binary}>")
endfunction()
set_example_binary(launch_kernel add_kernel)
if(TARGET launch_kernel_on_double)
  set_example_binary(launch_kernel_on_double kernels_for_double)
endif()
