// The same migration with its shots dealt out over MPI ranks, each of which has a device to itself.

#include "migration_program.hpp"
#include "phase_shift.hpp"

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <functional>

using namespace cannpp;

namespace {

int rank_on_this_node() {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int rank = 0;
  MPI_Comm_rank(node, &rank);
  MPI_Comm_free(&node);
  return rank;
}

/// The others would wait forever for a rank that has failed, so it ends them too.
seismic::Panel own_share(const seismic::Survey& survey, int rank, int ranks) try {
  const Device<B> device{rank_on_this_node()};
  return seismic::migrate(device, survey, static_cast<std::size_t>(rank), static_cast<std::size_t>(ranks));
} catch (const Error& error) {
  fmt::print(stderr, "rank {}: {}\n", rank, error.what());
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  throw;
}

}  // namespace

int main(int count, char** arguments) {
  // The library has threads of its own, but only this one calls MPI.
  int thread_support = 0;
  MPI_Init_thread(&count, &arguments, MPI_THREAD_FUNNELED, &thread_support);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const seismic::Options options = seismic::parse({arguments, arguments + count});

  const seismic::Panel share = own_share(options.survey, rank, ranks);
  seismic::Panel image{share.rows, share.columns};
  MPI_Reduce(share.samples.data(), image.samples.data(), static_cast<int>(image.samples.size()), MPI_FLOAT,
             MPI_SUM, 0, MPI_COMM_WORLD);
  MPI_Finalize();
  if (rank != 0) return 0;
  seismic::show_and_check(image, options);

  // Only the order of the sums differs.
  fmt::print("again in one process, for comparison:\n");
  seismic::Panel difference = seismic::migrate(Device<B>{0}, options.survey);
  std::ranges::transform(difference.samples, image.samples, difference.samples.begin(), std::minus{});
  const float error = difference.peak() / image.peak();
  expect(error < 1e-5F, fmt::format("{} ranks give the image of one, to {:.0e} of its peak", ranks, error));
}
