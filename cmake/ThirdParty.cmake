# Finds the files of a dependency that a package of cannpp takes along.

# Sets `result` to the one of the include folders in ARGN that holds `header`.
function(cannpp_folder_with result header)
  list(TRANSFORM ARGN REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1")
  set(${result} "${result}-NOTFOUND")
  find_path(${result} ${header} PATHS ${ARGN} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)
  set(${result} "${${result}}" PARENT_SCOPE)
endfunction()

# Sets `result` to the headers of Highway that ours reach, short of those for other processors than x86-64 and
# AArch64 with NEON.
function(cannpp_highway_headers result root)
  file(GLOB_RECURSE unread "${PROJECT_SOURCE_DIR}/include/cannpp/backend/cpu/*")
  set(headers "")
  while(unread)
    list(POP_FRONT unread file)
    file(STRINGS "${file}" lines REGEX "^# *include [<\"]hwy/")
    string(REGEX MATCHALL "hwy/[^>\";]+\\.h" included "${lines}")
    list(FILTER included EXCLUDE REGEX "/ops/(arm_sve|emu128|loongarch|ppc|rvv|scalar|wasm)")
    foreach(header ${included})
      if(NOT header IN_LIST headers AND EXISTS "${root}/${header}")
        list(APPEND headers ${header})
        list(APPEND unread "${root}/${header}")
      endif()
    endforeach()
  endwhile()
  set(${result} ${headers} PARENT_SCOPE)
endfunction()

# Sets the cache variable CANNPP_<name>_LICENSE. It looks in a source tree, in a distribution's usual places, and
# in the cache of conda, which puts no licence into a prefix.
function(cannpp_find_licence name package root)
  set(variable CANNPP_${name}_LICENSE)
  if(EXISTS "${${variable}}")
    return()
  endif()
  unset(${variable} CACHE)
  set(folders "${root}/../share/licenses/${name}" "${root}/../share/licenses/${package}"
              "${root}/../share/doc/lib${name}-dev")
  foreach(tree "${root}" "${root}/..")
    if(EXISTS "${tree}/CMakeLists.txt")
      list(APPEND folders "${tree}")
    endif()
  endforeach()
  file(GLOB records "${root}/../conda-meta/${package}-[0-9]*.json")
  foreach(record ${records})
    file(READ "${record}" json)
    string(JSON unpacked ERROR_VARIABLE ignored GET "${json}" extracted_package_dir)
    list(APPEND folders "${unpacked}/info/licenses")
  endforeach()
  find_file(${variable} NAMES LICENSE LICENSE.rst copyright PATHS ${folders} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
            DOC "The licence of ${name}, which packages of cannpp take along")
endfunction()
