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
      FetchContent_Declare(${package} URL "https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz"
                           SYSTEM EXCLUDE_FROM_ALL ${ARGN})
      FetchContent_MakeAvailable(${package})
    else()
      message(FATAL_ERROR "cannpp needs ${package} ${least} or newer, and CANNPP_DOWNLOAD_DEPENDENCIES is off. "
                          "Install it and add its prefix to CMAKE_PREFIX_PATH.")
    endif()
  endif()
endmacro()

# By its header, since the CMake package of DLPack 1.3 still calls itself 0.6.
function(cannpp_is_dlpack_1 valid folder)
  file(STRINGS "${folder}/dlpack/dlpack.h" marked REGEX "define DLPACK_MAJOR_VERSION 1$")
  if(NOT marked)
    set(${valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Sets CANNPP_dlpack_INCLUDE_DIR. Few programs need DLPack, so this never fails, not even without a network.
function(cannpp_find_dlpack)
  set(search CANNPP_dlpack_INCLUDE_DIR dlpack/dlpack.h VALIDATOR cannpp_is_dlpack_1 DOC "Holds dlpack/dlpack.h")
  find_path(${search})
  if(NOT CANNPP_dlpack_INCLUDE_DIR AND CANNPP_FETCH_DLPACK AND CANNPP_DOWNLOAD_DEPENDENCIES)
    cannpp_conda_prefix(prefix dlpack "dlpack>=1,<2")
    if(NOT prefix)
      message(STATUS "cannpp: fetching dmlc/dlpack v1.3")
      set(folder "${PROJECT_BINARY_DIR}/_deps/dlpack")
      file(DOWNLOAD https://github.com/dmlc/dlpack/archive/refs/tags/v1.3.tar.gz "${folder}.tar.gz"
           TIMEOUT 60 STATUS status)
      if(status MATCHES "^0;")
        file(ARCHIVE_EXTRACT INPUT "${folder}.tar.gz" DESTINATION "${folder}")
      endif()
      file(GLOB prefix "${folder}/*")
    endif()
    find_path(${search} PATHS ${prefix} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  endif()
  if(CANNPP_FETCH_DLPACK AND NOT CANNPP_dlpack_INCLUDE_DIR)
    message(STATUS "cannpp: going without DLPack, which was not found")
  endif()
endfunction()

if(NOT TARGET fmt::fmt-header-only)
  set(FMT_INSTALL OFF)  # A fetched copy would install itself over the user's own.
  cannpp_require(fmt 10 fmt fmtlib/fmt 12.2.0)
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

cannpp_find_dlpack()
set(CANNPP_DLPACK_INCLUDE_DIRS "")
if(CANNPP_dlpack_INCLUDE_DIR)
  set(CANNPP_DLPACK_INCLUDE_DIRS "${CANNPP_dlpack_INCLUDE_DIR}")
endif()

if(CANNPP_BUILD_TESTS)
  cannpp_require(Catch2 3.16 catch2 catchorg/Catch2 v3.16.0)
  include(Catch)
endif()
