set(sources elements.cpp overlap.cpp pool.cpp reference.cpp spin_mutex.cpp contract.cpp)
cannpp_add_tests(core_tests core ${sources})
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP core)
cannpp_compile_quickly(core_tests)
