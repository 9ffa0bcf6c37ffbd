cannpp_find_optional(mdspan_folder mdspan HEADER experimental/mdspan MARK "mdspan.hpp" FETCH ON
                     CONDA "mdspan=0.6" REPOSITORY kokkos/mdspan TAG mdspan-0.6.0)
target_include_directories(cpu_tests SYSTEM PRIVATE ${mdspan_folder})

# NumPy 2.1 is the first with DLPack's versioned tensors.
function(has_numpy valid python)
  execute_process(COMMAND "${python}" -c "import numpy; numpy.ones(1).__dlpack__(max_version=(1, 0))"
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

# A sanitizer's library cannot be loaded into a Python without it.
if(CANNPP_DLPACK_INCLUDE_DIRS AND NOT CMAKE_CXX_FLAGS MATCHES "sanitize")
  set(search CANNPP_PYTHON python3 VALIDATOR has_numpy DOC "A Python with NumPy 2.1 or newer, for the tests")
  find_program(${search})
  if(NOT CANNPP_PYTHON)
    cannpp_conda_prefix(numpy_prefix numpy "numpy>=2.1" nomkl)
    find_program(${search} PATHS "${numpy_prefix}/bin" NO_DEFAULT_PATH)
  endif()

  add_library(numpy_bridge MODULE interop/numpy_bridge.cpp)
  target_link_libraries(numpy_bridge PRIVATE cannpp::cannpp)
  set(test "interop: NumPy's arrays pass through DLPack")
  add_test(NAME "${test}" COMMAND "${CANNPP_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/interop/with_numpy.py"
                                  "$<TARGET_FILE:numpy_bridge>")
  set_tests_properties("${test}" PROPERTIES LABELS interop DISABLED "$<NOT:$<BOOL:${CANNPP_PYTHON}>>")
endif()
