# A strict stand-in for CANN, for tests only. It is never installed.

set(forwarding_headers ${CMAKE_CURRENT_BINARY_DIR}/include)
foreach(operator add addcmul all batch_matmul cast cat clamp copy eq_scalar fill_scalar masked_fill_scalar mul
                 softmax softmax_backward split_tensor)
  file(CONFIGURE OUTPUT ${forwarding_headers}/aclnnop/aclnn_${operator}.h
       CONTENT "#include <aclnnop/stock_operators.h>\n")
endforeach()

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX custom_package)
add_library(cann_double SHARED ${sources})
target_include_directories(cann_double PUBLIC include ${forwarding_headers})
target_link_libraries(cann_double PRIVATE Threads::Threads)
set_target_properties(cann_double PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")

# Each revision of the custom package, laid out as ASCEND_CUSTOM_OPP_PATH expects.
set(packages ${CMAKE_CURRENT_BINARY_DIR}/packages)
function(cann_double_package revision suffix)
  set(package cann_double_${revision})
  add_library(${package}_objects OBJECT src/custom_package.cpp)
  target_link_libraries(${package}_objects PUBLIC cann_double)
  target_compile_definitions(${package}_objects PRIVATE
    CANN_DOUBLE_REVISION=${revision} CANN_DOUBLE_SUFFIX=${suffix})
  set_target_properties(${package}_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)

  add_library(${package} MODULE)
  target_link_libraries(${package} PRIVATE ${package}_objects)
  set_target_properties(${package} PROPERTIES
    OUTPUT_NAME cust_opapi LIBRARY_OUTPUT_DIRECTORY $<1:${packages}/${revision}/op_api/lib>)
endfunction()
cann_double_package(og Og)
cann_double_package(lossy "")
cann_double_package(packed "")

# What cannpp::ascend is to a program that runs on the double.
add_library(ascend_on_double INTERFACE)
target_link_libraries(ascend_on_double INTERFACE cann_double ${CMAKE_DL_LIBS})
target_compile_definitions(ascend_on_double INTERFACE CANN_DOUBLE_PACKAGES="${packages}")
