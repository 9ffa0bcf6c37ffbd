option(CANNPP_TEST_ON_NPU "Run Ascend's conformance suite on the installed CANN instead of the test double" OFF)

if(CANNPP_TEST_ON_NPU)
  if(CANNPP_ASCEND_PROBLEM)
    message(FATAL_ERROR "cannpp cannot test on an NPU: ${CANNPP_ASCEND_PROBLEM}")
  endif()
  cannpp_add_conformance(npu_conformance npu)
  target_link_libraries(npu_conformance PRIVATE cannpp::ascend)
  return()
endif()

add_subdirectory(../cann_double ../cann_double)

cannpp_add_conformance(ascend_conformance ascend)
cannpp_add_families(ascend_conformance)

set(sources aclnn.cpp failures.cpp guest.cpp packed_outputs.cpp routes.cpp strictness.cpp transfers.cpp)
cannpp_add_tests(ascend_tests ascend ${sources})
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP backend)

foreach(example complex_mul_cannpp complex_mul_c_api)
  cannpp_add_program(${example}_on_double ${PROJECT_SOURCE_DIR}/examples/ascend/${example}.cpp)
  add_test(NAME "ascend: example ${example}" COMMAND ${example}_on_double)
  set_tests_properties("ascend: example ${example}" PROPERTIES LABELS ascend PASS_REGULAR_EXPRESSION "^-5\\+10i\n$")
endforeach()
target_link_libraries(complex_mul_c_api_on_double PRIVATE cann_double_packed_objects)

foreach(program ascend_conformance ascend_tests complex_mul_cannpp_on_double complex_mul_c_api_on_double)
  target_link_libraries(${program} PRIVATE ascend_on_double)
  add_dependencies(${program} cann_double_og cann_double_lossy cann_double_packed)
endforeach()

add_library(manual_samples OBJECT ../docs/samples.cpp)
target_link_libraries(manual_samples PRIVATE cannpp::cannpp ascend_on_double)

# The double does the computing. The example on cannpp stays optimised, for the warnings that need that.
cannpp_compile_quickly(ascend_conformance ascend_tests manual_samples)

function(expect_ascend_failure name expected)
  set(folders "$<TARGET_PROPERTY:ascend_tests,INCLUDE_DIRECTORIES>")
  set(compile "${CMAKE_CXX_COMPILER}" -std=c++20 -fsyntax-only -DFMT_HEADER_ONLY -DMISTAKE_${name} ${ARGN}
      "-isystem$<JOIN:${folders},$<SEMICOLON>-isystem>" "${CMAKE_CURRENT_SOURCE_DIR}/wrong_declarations.cpp")
  add_test(NAME "compile: Ascend's ${name} is refused"
           COMMAND "${CMAKE_COMMAND}" "-DCOMMAND=${compile}" "-DEXPECTED=${expected}" -DMAX_LINES=60
                   -P "${PROJECT_SOURCE_DIR}/tests/compile_failures/expect_failure.cmake")
  set_tests_properties("compile: Ascend's ${name} is refused" PROPERTIES LABELS "compile;ascend")
endfunction()
expect_ascend_failure(unnamed_output "name their positions with ascend::Writes")
expect_ascend_failure(written_number "no tensor or tensor list")
expect_ascend_failure(two_second_phases "GetWorkspaceSizeFunction")
