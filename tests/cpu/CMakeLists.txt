cannpp_add_conformance(cpu_tests cpu)

set(sources scheduling.cpp guest.cpp extents.cpp)
target_sources(cpu_tests PRIVATE ${sources})
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP cpu)

cannpp_add_families(cpu_tests)
