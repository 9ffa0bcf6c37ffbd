# Test cases are compiled in a few large units, since each unit pays again for the library's templates.
set(runtime_tests lifetimes.cpp memory.cpp streams.cpp failures.cpp)
set(operator_tests limits.cpp executors.cpp softmax.cpp softmax_grad.cpp complex.cpp properties.cpp)
list(TRANSFORM runtime_tests PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/conformance/")
list(TRANSFORM operator_tests PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/conformance/")

file(GLOB family_tests CONFIGURE_DEPENDS conformance/families/*.cpp)

# A Catch2 program whose cases become CTest tests with `label`. It sees its own folder and this one.
function(cannpp_add_tests name label)
  cannpp_add_program(${name} ${ARGN})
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

# The conformance suite, for the backends that the calling folder's backends.hpp lists.
function(cannpp_add_conformance name label)
  file(GLOB own_family_tests CONFIGURE_DEPENDS families/*.cpp)
  cannpp_add_tests(${name} ${label} ${operator_tests} ${runtime_tests} ${family_tests} ${own_family_tests})
  set_source_files_properties(${family_tests} ${own_family_tests} PROPERTIES UNITY_GROUP families)
  set_source_files_properties(${runtime_tests} PROPERTIES UNITY_GROUP runtime)
  set_source_files_properties(${operator_tests} PROPERTIES UNITY_GROUP operators)
endfunction()

add_subdirectory(cpu)
add_subdirectory(ascend)
add_subdirectory(core)
add_subdirectory(programs)
add_subdirectory(soak)
add_subdirectory(compile_failures)
if(CANNPP_BUILD_CUDA)
  add_subdirectory(cuda)
endif()

# What a family's tests need beyond the programs above.
file(GLOB extras CONFIGURE_DEPENDS conformance/families/*.cmake)
foreach(extra ${extras})
  include("${extra}")
endforeach()
