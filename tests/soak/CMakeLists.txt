# A short run each. For a long one: soak_on_cpu SEED OPERATIONS
function(cannpp_add_soak backend)
  cannpp_add_program(soak_on_${backend} on_${backend}.cpp sanitizers.cpp ../support/tsan_suppressions.cpp)
  target_link_libraries(soak_on_${backend} PRIVATE ${ARGN})
  add_test(NAME "soak: on ${backend}" COMMAND soak_on_${backend} 1 40000)
  set_tests_properties("soak: on ${backend}" PROPERTIES LABELS soak)
endfunction()

cannpp_add_soak(cpu)
if(TARGET ascend_on_double)
  cannpp_add_soak(double ascend_on_double)
endif()
