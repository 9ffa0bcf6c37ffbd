# The conformance suite on the backend of examples/extending/. It is slow to compile, so it is one unit without
# optimisation, and is left to the other backends in a build with a sanitizer and in the linter's list.
if(NOT CMAKE_CXX_FLAGS MATCHES "sanitize")
  cannpp_add_tests(own_backend_conformance extending ${runtime_tests} ${operator_tests})
  target_include_directories(own_backend_conformance PRIVATE "${PROJECT_SOURCE_DIR}/examples/extending")
  target_compile_options(own_backend_conformance PRIVATE -O0)
  set_target_properties(own_backend_conformance PROPERTIES UNITY_BUILD_MODE BATCH UNITY_BUILD_BATCH_SIZE 0
                        EXPORT_COMPILE_COMMANDS OFF)
endif()
