# Installs the test double in the layout of a CANN installation.
cmake_minimum_required(VERSION 4.4)
project(cann LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(Threads REQUIRED)

add_subdirectory(../../cann_double double EXCLUDE_FROM_ALL)
set_target_properties(cann_double PROPERTIES OUTPUT_NAME acl_rt EXCLUDE_FROM_ALL OFF)
install(DIRECTORY ../../cann_double/include "${PROJECT_BINARY_DIR}/double/include" DESTINATION .)
foreach(library acl_rt nnopbase opapi msprofiler)
  install(FILES "$<TARGET_FILE:cann_double>" DESTINATION lib64 RENAME lib${library}.so)
endforeach()
