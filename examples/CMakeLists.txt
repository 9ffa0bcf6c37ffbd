# With one of these objects, a program runs under the Checker if CHECK_EXAMPLE is set.
if(CANNPP_BUILD_TESTS)
  add_library(under_checker OBJECT under_checker.cpp)
  target_link_libraries(under_checker PRIVATE cannpp::cannpp)
endif()
if(TARGET ascend_on_double)
  add_library(under_checker_on_double OBJECT under_checker.cpp)
  target_compile_definitions(under_checker_on_double PRIVATE EXAMPLE_ON_ASCEND)
  target_link_libraries(under_checker_on_double PRIVATE cannpp::cannpp ascend_on_double)
endif()

# Has CTest run a program as it is and under the Checker: Ascend's if its name ends in _on_double, else Cpu's.
function(cannpp_test_example program)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;ENVIRONMENT")
  string(REGEX MATCH "_on_double$" variant ${program})
  target_link_libraries(${program} PRIVATE under_checker${variant})
  set(checked "example: ${program} under the Checker")
  foreach(test "example: ${program}" "${checked}")
    add_test(NAME "${test}" COMMAND ${arg_COMMAND})
    # The two may write the same files.
    set_tests_properties("${test}" PROPERTIES LABELS example ENVIRONMENT "${arg_ENVIRONMENT}" RESOURCE_LOCK ${program})
  endforeach()
  set_property(TEST "${checked}" APPEND PROPERTY ENVIRONMENT CHECK_EXAMPLE=1)
endfunction()

function(cannpp_add_example name source)
  cannpp_add_program(${name} ${source})
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  if(CANNPP_BUILD_TESTS)
    cannpp_test_example(${name} COMMAND ${name} ENVIRONMENT CANNPP_CPU_DEVICES=2)
  endif()
endfunction()

# An example that is written over example.hpp: on Cpu, and beside the tests on the CANN double too.
function(cannpp_add_portable_example name source)
  cannpp_add_example(${name} ${source})
  if(TARGET ascend_on_double)
    cannpp_add_example(${name}_on_double ${source})
    target_compile_definitions(${name}_on_double PRIVATE EXAMPLE_ON_ASCEND)
    target_link_libraries(${name}_on_double PRIVATE ascend_on_double)
  endif()
endfunction()

cannpp_add_example(quick_start quick_start.cpp)
cannpp_add_example(two_phases two_phases.cpp)
add_custom_target(demo COMMAND quick_start USES_TERMINAL)

file(GLOB scenarios CONFIGURE_DEPENDS scenarios/*.cpp)
foreach(source ${scenarios})
  cmake_path(GET source STEM name)
  cannpp_add_portable_example(${name} "${source}")
endforeach()

if(TARGET complex_mul_cannpp_on_double)
  cannpp_test_example(complex_mul_cannpp_on_double COMMAND complex_mul_cannpp_on_double)
endif()

foreach(program checker checker_on_double)
  if(CANNPP_BUILD_TESTS AND TARGET ${program})
    set(test "example: a mistake ends a checked run of ${program}")
    add_test(NAME "${test}" COMMAND ${program})
    set_tests_properties("${test}" PROPERTIES LABELS example ENVIRONMENT CHECK_EXAMPLE=with_a_mistake
                         PASS_REGULAR_EXPRESSION "^Stream::copy: nothing wrote")
  endif()
endforeach()

# What a family's tests or an application need beyond that.
file(GLOB extras CONFIGURE_DEPENDS */*.cmake)
foreach(extra ${extras})
  include("${extra}")
endforeach()
