# The files of the dump and the profiler, read by NumPy: an installed one, or conda-forge's.
function(has_numpy result python)
  execute_process(COMMAND "${python}" -c "import numpy" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(CANNPP_PYTHON_WITH_NUMPY python3 VALIDATOR has_numpy)
if(NOT CANNPP_PYTHON_WITH_NUMPY)
  cannpp_conda_prefix(numpy_prefix numpy numpy)
  find_program(CANNPP_PYTHON_WITH_NUMPY python3 PATHS "${numpy_prefix}/bin" NO_DEFAULT_PATH VALIDATOR has_numpy)
endif()

cannpp_add_program(write_files observe/write_files.cpp)
set(name "program: NumPy loads the dumps, and the trace is JSON")
add_test(NAME "${name}" COMMAND "${CANNPP_PYTHON_WITH_NUMPY}" "${CMAKE_CURRENT_SOURCE_DIR}/observe/check_files.py"
                                $<TARGET_FILE:write_files>)
if(NOT CANNPP_PYTHON_WITH_NUMPY)
  message(WARNING "cannpp: there is no Python with NumPy, so the test of the dump's files is disabled")
  set_tests_properties("${name}" PROPERTIES DISABLED ON)
endif()

if(TARGET ascend_tests)
  set(name "compile: Ascend's profiler without its own header is refused")
  set(compile "${CMAKE_CXX_COMPILER}" -std=c++20 -fsyntax-only -DFMT_HEADER_ONLY
      "-isystem$<JOIN:$<TARGET_PROPERTY:ascend_tests,INCLUDE_DIRECTORIES>,$<SEMICOLON>-isystem>"
      "${CMAKE_CURRENT_SOURCE_DIR}/observe/missing_header.cpp")
  add_test(NAME "${name}" COMMAND "${CMAKE_COMMAND}" "-DCOMMAND=${compile}" "-DEXPECTED=BACKEND/profiler.hpp"
                                  -DMAX_LINES=60 -P "${CMAKE_CURRENT_SOURCE_DIR}/compile_failures/expect_failure.cmake")
  set_tests_properties("${name}" PROPERTIES LABELS "compile;ascend")
endif()
