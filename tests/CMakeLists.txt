# Test cases are compiled in a few large units, since each unit pays again for the library's templates.
set(runtime_tests lifetimes.cpp memory.cpp streams.cpp failures.cpp)
set(operator_tests limits.cpp executors.cpp softmax.cpp softmax_grad.cpp complex.cpp properties.cpp)
list(TRANSFORM runtime_tests PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/conformance/")
list(TRANSFORM operator_tests PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/conformance/")

file(GLOB family_tests CONFIGURE_DEPENDS conformance/families/*.cpp)

# A Catch2 program whose cases become CTest tests with `label`. It sees its own folder and this one.
function(cannpp_add_tests name label)
  cannpp_add_program(${name} ${ARGN} "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/support/tsan_suppressions.cpp")
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  target_link_libraries(${name} PRIVATE Catch2::Catch2WithMain)
  # conda-forge's Catch2 needs the newer C++ runtime that lies beside it.
  get_target_property(catch2_is_installed Catch2::Catch2 IMPORTED)
  if(catch2_is_installed)
    target_link_directories(${name} PRIVATE "$<TARGET_FILE_DIR:Catch2::Catch2>")
  endif()
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                        UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  catch_discover_tests(${name} TEST_PREFIX "${label}: " DISCOVERY_MODE PRE_TEST
                       PROPERTIES LABELS ${label} SKIP_RETURN_CODE 4)
endfunction()

# One unit of several sources, where UNITY_BUILD cannot serve: a unit with its own options, or .cpp files for nvcc.
function(write_unit file)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"\\1\"  // NOLINT(bugprone-suspicious-include)\n")
  string(JOIN "" includes ${ARGN})
  file(CONFIGURE OUTPUT ${file} CONTENT "${includes}")
endfunction()

# The conformance suite, for the backends that the calling folder's backends.hpp lists.
function(cannpp_add_conformance name label)
  cannpp_add_tests(${name} ${label} ${operator_tests} ${runtime_tests})
  set_source_files_properties(${runtime_tests} PROPERTIES UNITY_GROUP runtime)
  set_source_files_properties(${operator_tests} PROPERTIES UNITY_GROUP operators)
endfunction()

# Adds the tests of the optional families of calls, with the calling folder's own. They compute little, and compile
# several times as fast without optimisation.
function(cannpp_add_families name)
  file(GLOB own CONFIGURE_DEPENDS families/*.cpp)
  set(unit "${CMAKE_CURRENT_BINARY_DIR}/families.cpp")
  write_unit("${unit}" ${family_tests} ${own})
  target_sources(${name} PRIVATE "${unit}")
  set_source_files_properties("${unit}" PROPERTIES COMPILE_OPTIONS -O0)
endfunction()

# NumPy 2.1 is the first with DLPack's versioned tensors.
function(has_numpy valid python)
  execute_process(COMMAND "${python}" -c "import numpy; numpy.ones(1).__dlpack__(max_version=(1, 0))"
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

# A test that runs a script with NumPy: an installed one, or conda-forge's. With neither, it is reported as disabled.
function(cannpp_add_numpy_test name script)
  set(search CANNPP_PYTHON python3 VALIDATOR has_numpy DOC "A Python with NumPy 2.1 or newer, for the tests")
  find_program(${search})
  if(NOT CANNPP_PYTHON)
    cannpp_conda_prefix(numpy_prefix numpy "numpy>=2.1" nomkl)
    find_program(${search} PATHS "${numpy_prefix}/bin" NO_DEFAULT_PATH)
  endif()
  add_test(NAME "numpy: ${name}" COMMAND "${CANNPP_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${ARGN})
  set_tests_properties("numpy: ${name}" PROPERTIES LABELS numpy DISABLED "$<NOT:$<BOOL:${CANNPP_PYTHON}>>")
endfunction()

string(FIND "${CMAKE_CXX_FLAGS}" -fsanitize position)
string(COMPARE NOTEQUAL ${position} -1 sanitizing)

add_subdirectory(cpu)
add_subdirectory(ascend)
add_subdirectory(core)
add_subdirectory(programs)
add_subdirectory(soak)
add_subdirectory(compile_failures)
if(CANNPP_BUILD_CUDA)
  add_subdirectory(cuda)
endif()
add_subdirectory(kernel_binaries)
add_subdirectory(interop)

# These would show a sanitizer nothing that the others do not.
if(NOT sanitizing)
  add_subdirectory(observe)
  add_subdirectory(own_backend)
endif()
