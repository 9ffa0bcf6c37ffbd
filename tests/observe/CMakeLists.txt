cannpp_add_program(write_files write_files.cpp)
cannpp_compile_quickly(write_files)
cannpp_add_numpy_test("the dumps load, and the trace is JSON" check_files.py $<TARGET_FILE:write_files>)

if(TARGET ascend_tests)
  set(name "compile: Ascend's profiler without its own header is refused")
  set(compile "${CMAKE_CXX_COMPILER}" -std=c++20 -fsyntax-only -DFMT_HEADER_ONLY
      "-isystem$<JOIN:$<TARGET_PROPERTY:ascend_tests,INCLUDE_DIRECTORIES>,$<SEMICOLON>-isystem>"
      "${CMAKE_CURRENT_SOURCE_DIR}/missing_header.cpp")
  add_test(NAME "${name}" COMMAND "${CMAKE_COMMAND}" "-DCOMMAND=${compile}" "-DEXPECTED=BACKEND/profiler.hpp"
                                  -DMAX_LINES=60 -P "${PROJECT_SOURCE_DIR}/tests/compile_failures/expect_failure.cmake")
  set_tests_properties("${name}" PROPERTIES LABELS "compile;ascend")
endif()
