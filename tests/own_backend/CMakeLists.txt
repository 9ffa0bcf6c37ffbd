# The conformance suite on the backend of examples/extending/. The linter sees its files through the other backends.
write_unit(suite.cpp ${runtime_tests} ${operator_tests})
cannpp_add_tests(own_backend_conformance extending "${CMAKE_CURRENT_BINARY_DIR}/suite.cpp")
target_include_directories(own_backend_conformance PRIVATE "${PROJECT_SOURCE_DIR}/examples/extending")
cannpp_compile_quickly(own_backend_conformance)
set_target_properties(own_backend_conformance PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
