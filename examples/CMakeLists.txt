set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

# The examples of one backend share a precompiled example.hpp. With the object that it belongs to, a program runs
# under the Checker if CHECK_EXAMPLE is set.
set(variants cpu)
if(TARGET ascend_on_double)
  list(APPEND variants double)
endif()
foreach(variant ${variants})
  add_library(examples_on_${variant} OBJECT EXCLUDE_FROM_ALL under_checker.cpp)
  target_link_libraries(examples_on_${variant} PUBLIC cannpp::cannpp)
  target_include_directories(examples_on_${variant} PUBLIC .)
  target_precompile_headers(examples_on_${variant} PRIVATE example.hpp)
  cannpp_compile_quickly(examples_on_${variant})
endforeach()
if(TARGET ascend_on_double)
  target_compile_definitions(examples_on_double PUBLIC EXAMPLE_ON_ASCEND)
  target_link_libraries(examples_on_double PUBLIC ascend_on_double)
endif()

# Adds the program `name` for Cpu, and unless it is CPU_ONLY, `name`_on_double for the CANN double. CTest runs each as it
# is and under the Checker. Only one for Cpu that says OPTIMISED is.
function(cannpp_add_example name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "CPU_ONLY;OPTIMISED" "" "LIBRARIES;LAUNCHER;ENVIRONMENT;ON_cpu;ON_double")
  foreach(variant ${variants})
    set(program ${name})
    if(variant STREQUAL double AND arg_CPU_ONLY)
      continue()
    elseif(variant STREQUAL double)
      set(program ${name}_on_double)
    endif()

    add_executable(${program} ${source})
    target_link_libraries(${program} PRIVATE cannpp::cannpp ${arg_LIBRARIES})
    target_include_directories(${program} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
    if(NOT CANNPP_BUILD_TESTS)
      continue()
    endif()

    target_link_libraries(${program} PRIVATE examples_on_${variant})
    if(variant STREQUAL double OR NOT arg_OPTIMISED)
      cannpp_compile_quickly(${program})
      target_precompile_headers(${program} REUSE_FROM examples_on_${variant})
    endif()
    set(checked "example: ${program} under the Checker")
    foreach(test "example: ${program}" "${checked}")
      add_test(NAME "${test}" COMMAND ${arg_LAUNCHER} $<TARGET_FILE:${program}> ${arg_ON_${variant}})
      # The two may write the same files.
      set_tests_properties("${test}" PROPERTIES LABELS example RESOURCE_LOCK ${program}
                           ENVIRONMENT "CANNPP_CPU_DEVICES=2;${arg_ENVIRONMENT}")
    endforeach()
    set_property(TEST "${checked}" APPEND PROPERTY ENVIRONMENT CHECK_EXAMPLE=1)
  endforeach()
endfunction()

cannpp_add_example(quick_start quick_start.cpp CPU_ONLY OPTIMISED)
cannpp_add_example(two_phases two_phases.cpp CPU_ONLY OPTIMISED)
cannpp_add_example(own_operator extending/own_operator.cpp CPU_ONLY)
add_custom_target(demo COMMAND quick_start USES_TERMINAL)

file(GLOB scenarios CONFIGURE_DEPENDS scenarios/*.cpp)
foreach(source ${scenarios})
  cmake_path(GET source STEM name)
  cannpp_add_example(${name} "${source}")
endforeach()

add_subdirectory(kernels)
add_subdirectory(applications)

# It has a backend, and so a Checker, of its own.
cannpp_add_program(own_backend extending/own_backend.cpp)
cannpp_compile_quickly(own_backend)
if(CANNPP_BUILD_TESTS)
  add_test(NAME "example: own_backend" COMMAND own_backend)
  set_tests_properties("example: own_backend" PROPERTIES LABELS example)
endif()

if(TARGET complex_mul_cannpp_on_double)
  target_link_libraries(complex_mul_cannpp_on_double PRIVATE examples_on_double)
  set(test "example: complex_mul_cannpp_on_double under the Checker")
  add_test(NAME "${test}" COMMAND complex_mul_cannpp_on_double)
  set_tests_properties("${test}" PROPERTIES LABELS example ENVIRONMENT CHECK_EXAMPLE=1)
endif()

foreach(program checker checker_on_double)
  if(CANNPP_BUILD_TESTS AND TARGET ${program})
    set(test "example: a mistake ends a checked run of ${program}")
    add_test(NAME "${test}" COMMAND ${program})
    set_tests_properties("${test}" PROPERTIES LABELS example ENVIRONMENT CHECK_EXAMPLE=with_a_mistake
                         PASS_REGULAR_EXPRESSION "^Stream::copy: nothing wrote")
  endif()
endforeach()
