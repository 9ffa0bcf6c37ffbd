# Finds fmt, Highway, DLPack and, for the tests, Catch2. For each, the first of these wins:
#   1. an installed copy that is new enough;
#   2. conda-forge's package, put into the build folder by micromamba, mamba or conda;
#   3. a pinned release, through FetchContent.
# CANNPP_DOWNLOAD_DEPENDENCIES=OFF stops after the first.

include(FetchContent)
find_package(Threads REQUIRED)
find_program(CANNPP_CONDA NAMES micromamba mamba conda DOC "Installs missing dependencies from conda-forge")

# Installs the conda-forge packages in ARGN into a prefix of their own, unless an earlier run has.
# Sets `result` to the prefix, or to a false value.
function(cannpp_conda_prefix result name)
  set(${result} "" PARENT_SCOPE)
  set(prefix "${PROJECT_BINARY_DIR}/conda/${name}")
  if(NOT EXISTS "${prefix}/.complete")
    if(NOT CANNPP_DOWNLOAD_DEPENDENCIES OR NOT CANNPP_CONDA)
      return()
    endif()
    message(STATUS "cannpp: installing ${ARGN} from conda-forge")
    file(REMOVE_RECURSE "${prefix}")
    execute_process(
      COMMAND "${CANNPP_CONDA}" create --yes --quiet --prefix "${prefix}"
              --override-channels --channel conda-forge ${ARGN}
      RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
    if(failed)
      message(WARNING "cannpp: ${CANNPP_CONDA} could not install ${ARGN}:\n${log}")
      return()
    endif()
    file(TOUCH "${prefix}/.complete")
  endif()
  set(${result} "${prefix}" PARENT_SCOPE)
endfunction()

# A macro, so that the packages' variables reach the caller. ARGN goes to FetchContent_Declare.
macro(cannpp_require package least conda_package repository tag)
  find_package(${package} ${least} CONFIG QUIET GLOBAL)
  if(NOT ${package}_FOUND)
    cannpp_conda_prefix(cannpp_prefix ${package} "${conda_package}>=${least}")
    if(cannpp_prefix)
      find_package(${package} ${least} CONFIG REQUIRED GLOBAL PATHS "${cannpp_prefix}" NO_DEFAULT_PATH)
    elseif(CANNPP_DOWNLOAD_DEPENDENCIES)
      message(STATUS "cannpp: fetching ${repository} ${tag}")
      # CMake 3.25.1 would take a SYSTEM after the URL for a second URL.
      FetchContent_Declare(${package} SYSTEM ${ARGN}
                           URL "https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz")
      FetchContent_MakeAvailable(${package})
    else()
      message(FATAL_ERROR "cannpp needs ${package} ${least} or newer, and CANNPP_DOWNLOAD_DEPENDENCIES is off. "
                          "Install it and add its prefix to CMAKE_PREFIX_PATH.")
    endif()
  endif()
endmacro()

# Sets `result` to the folder that holds HEADER with a line that matches MARK, or to nothing. It is for headers
# that few programs need, so it never fails, not even without a network. It downloads only if FETCH is true.
function(cannpp_find_optional result name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "HEADER;MARK;FETCH;CONDA;REPOSITORY;TAG" "")
  set(variable CANNPP_${name}_INCLUDE_DIR)
  set(search ${variable} ${arg_HEADER} VALIDATOR cannpp_has_mark DOC "The folder that holds ${arg_HEADER}")
  find_path(${search})
  if(NOT ${variable} AND arg_FETCH AND CANNPP_DOWNLOAD_DEPENDENCIES)
    cannpp_conda_prefix(prefix ${name} "${arg_CONDA}")
    if(NOT prefix)
      message(STATUS "cannpp: fetching ${arg_REPOSITORY} ${arg_TAG}")
      set(archive "${PROJECT_BINARY_DIR}/_deps/${name}.tar.gz")
      file(DOWNLOAD "https://github.com/${arg_REPOSITORY}/archive/refs/tags/${arg_TAG}.tar.gz" "${archive}"
           TLS_VERIFY ON TIMEOUT 60 STATUS status)
      if(status MATCHES "^0;")
        file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${PROJECT_BINARY_DIR}/_deps/${name}")
      endif()
      file(GLOB prefix "${PROJECT_BINARY_DIR}/_deps/${name}/*")
    endif()
    find_path(${search} PATHS ${prefix} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  endif()
  if(${variable})
    set(${result} "${${variable}}" PARENT_SCOPE)
  else()
    set(${result} "" PARENT_SCOPE)
    if(arg_FETCH)
      message(STATUS "cannpp: going without <${arg_HEADER}>, which was not found")
    endif()
  endif()
endfunction()

function(cannpp_has_mark valid folder)
  file(STRINGS "${folder}/${arg_HEADER}" marked REGEX "${arg_MARK}")
  if(NOT marked)
    set(${valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

if(NOT TARGET fmt::fmt-header-only)
  set(FMT_INSTALL OFF)  # A fetched copy would install itself over the user's own.
  cannpp_require(fmt 10 fmt fmtlib/fmt 12.2.0)
  if(NOT fmt_FOUND)  # Only the headers of a fetched copy are used.
    set_property(DIRECTORY "${fmt_SOURCE_DIR}" PROPERTY EXCLUDE_FROM_ALL ON)
  endif()
endif()

# Only Highway's headers are used. Its hwy/ folder has no CMakeLists.txt, so a fetched copy is not built.
if(NOT TARGET hwy::hwy)
  cannpp_require(hwy 1.2 libhwy google/highway 1.4.0 SOURCE_SUBDIR hwy)
endif()
if(TARGET hwy::hwy)
  get_target_property(CANNPP_HIGHWAY_INCLUDE_DIRS hwy::hwy INTERFACE_INCLUDE_DIRECTORIES)
else()
  set(CANNPP_HIGHWAY_INCLUDE_DIRS "${hwy_SOURCE_DIR}")
endif()

# By its header, since the CMake package of DLPack 1.3 still calls itself 0.6.
cannpp_find_optional(CANNPP_DLPACK_INCLUDE_DIRS dlpack HEADER dlpack/dlpack.h MARK "define DLPACK_MAJOR_VERSION 1$"
                     FETCH ${CANNPP_FETCH_DLPACK} CONDA "dlpack>=1,<2" REPOSITORY dmlc/dlpack TAG v1.3)

if(CANNPP_BUILD_TESTS)
  cannpp_require(Catch2 3.7.1 catch2 catchorg/Catch2 v3.7.1)
  include(Catch)
endif()
