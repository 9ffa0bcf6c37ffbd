# A sanitizer's library cannot be loaded into a Python without it.
if(CANNPP_DLPACK_INCLUDE_DIRS AND NOT sanitizing)
  add_library(numpy_bridge MODULE numpy_bridge.cpp)
  target_link_libraries(numpy_bridge PRIVATE cannpp::cannpp)
  cannpp_compile_quickly(numpy_bridge)
  cannpp_add_numpy_test("arrays pass through DLPack" with_numpy.py "$<TARGET_FILE:numpy_bridge>")
endif()
