cannpp_add_example(own_operator "${CMAKE_CURRENT_LIST_DIR}/own_operator.cpp")
cannpp_add_example(own_backend "${CMAKE_CURRENT_LIST_DIR}/own_backend.cpp")
