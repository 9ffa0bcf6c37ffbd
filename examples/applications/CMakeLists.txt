# The applications. KISS FFT and MPI are needed here alone, and what lacks one of them is skipped.

# Not through its package file, which asks for policies that CMake 4 has dropped.
find_path(CANNPP_KISSFFT_INCLUDE_DIR kiss_fft.h PATH_SUFFIXES kissfft)
find_library(CANNPP_KISSFFT_LIBRARY kissfft-float)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)

cannpp_add_example(triangle_attention triangle_attention.cpp OPTIMISED ON_cpu 64 ON_double 16)

if(NOT CANNPP_KISSFFT_INCLUDE_DIR OR NOT CANNPP_KISSFFT_LIBRARY)
  message(STATUS "cannpp: skipping the examples migration and migration_mpi: KISS FFT was not found")
  return()
endif()
add_library(kiss_fft INTERFACE IMPORTED)
target_include_directories(kiss_fft INTERFACE "${CANNPP_KISSFFT_INCLUDE_DIR}")
target_link_libraries(kiss_fft INTERFACE "${CANNPP_KISSFFT_LIBRARY}")
cannpp_add_example(migration migration.cpp OPTIMISED LIBRARIES kiss_fft
                   ON_cpu full migration.pgm ON_double small migration_on_double.pgm)

if(NOT MPI_CXX_FOUND)
  message(STATUS "cannpp: skipping the example migration_mpi: MPI was not found")
  return()
endif()
# The variables keep MPICH to the loopback interface and shared memory, and turn off its transport's hooks on
# mmap, which crash under AddressSanitizer.
cannpp_add_example(migration_mpi migration_mpi.cpp LIBRARIES kiss_fft MPI::MPI_CXX
                   ON_cpu small migration_mpi.pgm ON_double small migration_mpi_on_double.pgm
                   LAUNCHER "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} 2
                   ENVIRONMENT HYDRA_IFACE=lo UCX_TLS=self,sm UCX_MEM_EVENTS=no)
