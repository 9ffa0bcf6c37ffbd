# How the project's own programs are built. None of this reaches a project that only uses the library.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# CI turns these into errors with CMAKE_COMPILE_WARNING_AS_ERROR.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wconversion;-Wshadow>")

function(cannpp_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE cannpp::cannpp)
endfunction()

# For programs that compute little. Optimising them would take most of the test command's time.
function(cannpp_compile_quickly)
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
endfunction()
