cmake_minimum_required(VERSION 3.25)

file(STRINGS include/cannpp/core/version.hpp version REGEX "^#define CANNPP_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)

project(cannpp VERSION ${version} LANGUAGES CXX
        DESCRIPTION "RAII handles and typed two-phase operators for Ascend NPUs, CUDA and CPUs")

option(CANNPP_DOWNLOAD_DEPENDENCIES "Download the dependencies that are not installed" ON)
option(CANNPP_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(CANNPP_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CANNPP_BUILD_BENCHMARKS "Build the benchmarks" OFF)

include(cmake/Dependencies.cmake)

add_library(cannpp INTERFACE)
add_library(cannpp::cannpp ALIAS cannpp)
target_compile_features(cannpp INTERFACE cxx_std_20)
target_include_directories(cannpp INTERFACE "${PROJECT_SOURCE_DIR}/include")
target_include_directories(cannpp SYSTEM INTERFACE ${CANNPP_HIGHWAY_INCLUDE_DIRS})
target_link_libraries(cannpp INTERFACE fmt::fmt-header-only Threads::Threads)

include(cmake/Ascend.cmake)
include(cmake/Cuda.cmake)

if(CANNPP_BUILD_EXAMPLES OR CANNPP_BUILD_TESTS OR CANNPP_BUILD_BENCHMARKS)
  include(cmake/Programs.cmake)
endif()
if(CANNPP_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(CANNPP_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(CANNPP_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
