cannpp_add_conformance(cpu_tests cpu)

# One unit, since each would compile the kernels again.
set(sources scheduling.cpp guest.cpp extents.cpp)
target_sources(cpu_tests PRIVATE ${sources})
set_source_files_properties(${runtime_tests} ${operator_tests} ${sources} PROPERTIES UNITY_GROUP cpu)

cannpp_add_families(cpu_tests)
