add_library(plugin SHARED plugin.cpp)
target_link_libraries(plugin PUBLIC cannpp::cannpp)
cannpp_add_program(plugin_host plugin_host.cpp)
target_link_libraries(plugin_host PRIVATE plugin)
set_target_properties(plugin plugin_host PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
add_test(NAME "program: static objects and a hidden shared library" COMMAND plugin_host)

# ThreadSanitizer has an operator new of its own, which cannot be replaced.
if(NOT CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  cannpp_add_program(steady_state steady_state.cpp)
  add_test(NAME "program: execute allocates nothing in the steady state" COMMAND steady_state)
endif()

# For cross builds. The Catch2 tests cover the same ground, so it is built on request only.
cannpp_add_program(kernel_check EXCLUDE_FROM_ALL kernel_check.cpp)
target_include_directories(kernel_check PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/..")

cannpp_add_program(pool_under_asan EXCLUDE_FROM_ALL pool_under_asan.cpp)
if(CMAKE_CXX_FLAGS MATCHES "sanitize=address")
  set_target_properties(pool_under_asan PROPERTIES EXCLUDE_FROM_ALL OFF)
  add_test(NAME "asan: correct use of the pool is not reported" COMMAND pool_under_asan)
  foreach(mistake overrun overrun_of_reused_block pinned_overrun kernel_overrun stale_pointer stale_after_work
                  stale_after_reuse)
    add_test(NAME "asan: ${mistake} is reported" COMMAND pool_under_asan ${mistake})
    set_tests_properties("asan: ${mistake} is reported" PROPERTIES
                         PASS_REGULAR_EXPRESSION "making the mistake.*AddressSanitizer: (use-after-poison|heap-use-after-free)")
  endforeach()
endif()

cannpp_compile_quickly(plugin plugin_host pool_under_asan)
