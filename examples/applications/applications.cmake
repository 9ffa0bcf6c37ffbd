# The applications. KISS FFT and MPI are needed here alone, and what lacks one of them is skipped.

# Not through its package file, which asks for policies that CMake 4 has dropped.
find_path(CANNPP_KISSFFT_INCLUDE_DIR kiss_fft.h PATH_SUFFIXES kissfft)
find_library(CANNPP_KISSFFT_LIBRARY kissfft-float)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)

# Builds an application for Cpu and for the CANN double. CTest gives each its own size as the argument.
function(cannpp_add_application name)
  cmake_parse_arguments(PARSE_ARGV 1 arg PICTURE "ON_CPU;ON_DOUBLE" "LIBRARIES;LAUNCHER;ENVIRONMENT")
  set(programs ${name})
  set(sizes ${arg_ON_CPU})
  if(TARGET ascend_on_double)
    list(APPEND programs ${name}_on_double)
    list(APPEND sizes ${arg_ON_DOUBLE})
  endif()
  foreach(program size IN ZIP_LISTS programs sizes)
    cannpp_add_program(${program} "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name}.cpp")
    target_include_directories(${program} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
    target_link_libraries(${program} PRIVATE ${arg_LIBRARIES})
    if(NOT program STREQUAL name)
      target_compile_definitions(${program} PRIVATE EXAMPLE_ON_ASCEND)
      target_link_libraries(${program} PRIVATE ascend_on_double)
    endif()
    if(CANNPP_BUILD_TESTS)
      set(picture)
      if(arg_PICTURE)
        set(picture ${program}.pgm)
      endif()
      cannpp_test_example(${program} COMMAND ${arg_LAUNCHER} $<TARGET_FILE:${program}> ${size} ${picture}
                          ENVIRONMENT ${arg_ENVIRONMENT})
    endif()
  endforeach()
endfunction()

cannpp_add_application(triangle_attention ON_CPU 64 ON_DOUBLE 16)

if(NOT CANNPP_KISSFFT_INCLUDE_DIR OR NOT CANNPP_KISSFFT_LIBRARY)
  message(STATUS "cannpp: skipping the examples migration and migration_mpi: KISS FFT was not found")
  return()
endif()
add_library(kiss_fft INTERFACE IMPORTED)
target_include_directories(kiss_fft INTERFACE "${CANNPP_KISSFFT_INCLUDE_DIR}")
target_link_libraries(kiss_fft INTERFACE "${CANNPP_KISSFFT_LIBRARY}")
cannpp_add_application(migration ON_CPU full ON_DOUBLE small PICTURE LIBRARIES kiss_fft)

if(NOT MPI_CXX_FOUND)
  message(STATUS "cannpp: skipping the example migration_mpi: MPI was not found")
  return()
endif()
# The variables keep MPICH to the loopback interface and shared memory, and turn off its transport's hooks on
# mmap, which crash under AddressSanitizer.
cannpp_add_application(migration_mpi ON_CPU small ON_DOUBLE small PICTURE
                       LIBRARIES kiss_fft MPI::MPI_CXX
                       LAUNCHER "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} 2
                       ENVIRONMENT CANNPP_CPU_DEVICES=2 HYDRA_IFACE=lo UCX_TLS=self,sm UCX_MEM_EVENTS=no)
