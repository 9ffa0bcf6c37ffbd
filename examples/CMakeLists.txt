function(cannpp_add_example name source)
  cannpp_add_program(${name} ${source})
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  if(CANNPP_BUILD_TESTS)
    add_test(NAME "example: ${name}" COMMAND ${name})
    set_tests_properties("example: ${name}" PROPERTIES LABELS example ENVIRONMENT CANNPP_CPU_DEVICES=2)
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

# What a family's tests or an application need beyond that.
file(GLOB extras CONFIGURE_DEPENDS */*.cmake)
foreach(extra ${extras})
  include("${extra}")
endforeach()
