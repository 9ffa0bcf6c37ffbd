// Seismic migration on one device: focuses the echoes of point scatterers, and writes the image as a picture.

#include "migration_program.hpp"
#include "phase_shift.hpp"

int main(int count, char** arguments) {
  const seismic::Options options = seismic::parse({arguments, arguments + count});
  seismic::show_and_check(seismic::migrate(cannpp::Device<B>{0}, options.survey), options);
}
