// Ways in which a stream that has stopped at a failure might report it a second time.

#include "conformance/suite.hpp"

#include <stdexcept>
#include <vector>

namespace cannpp::test {

TEST_CASE("a failure on a stream that is borrowed per call is reported once", "[failures]") {
  const ReportedErrors reported;
  const Rig<Cpu> rig;
  Cpu& backend = *rig.device.native();
  const auto borrow = [&](cpu::Queue* native) { return Stream<Cpu>::borrow(rig.device, native); };
  std::vector<cpu::Queue*> natives{backend.create_stream()};
  const Event failed{rig.device};
  borrow(natives[0]).launch_host([] { throw std::runtime_error{"once"}; });
  borrow(natives[0]).record(failed);
  CHECK_THROWS_AS(failed.synchronize(), AsyncError);
  CHECK_NOTHROW(failed.synchronize());

  // Enough other streams for the library to forget this one, if it could.
  while (natives.size() < 1000) borrow(natives.emplace_back(backend.create_stream())).synchronize();
  CHECK_NOTHROW(failed.synchronize());
  auto buffer = rig.filled(4, 0);
  borrow(natives[0]).fill(buffer, 1);
  CHECK_NOTHROW(borrow(natives[0]).synchronize());
  CHECK(rig.holds_only(buffer, 1));
  CHECK(ReportedErrors::take().empty());
  for (cpu::Queue* native : natives) backend.destroy_stream(native);
}

TEST_CASE("a stream does not inherit a borrowed stream's failure once that was reported", "[failures]") {
  const Rig<Cpu> rig;
  Cpu& backend = *rig.device.native();
  cpu::Queue* const native = backend.create_stream();
  const Event failed{rig.device};
  Stream<Cpu>::borrow(rig.device, native).launch_host([] { throw std::runtime_error{"once"}; });
  Stream<Cpu>::borrow(rig.device, native).record(failed);
  auto buffer = rig.filled(4, 0);
  CHECK_THROWS_AS(failed.synchronize(), AsyncError);

  rig.stream.wait(failed);
  rig.stream.fill(buffer, 1);
  CHECK_NOTHROW(rig.stream.synchronize());
  CHECK(rig.holds_only(buffer, 1));
  backend.destroy_stream(native);
}

TEST_CASE("a stream that waits for its own event does not get a reported failure back", "[failures]") {
  const Rig<Cpu> rig;
  const Stream<Cpu> other{rig.device};
  const Event failed{rig.device};
  const Event later{rig.device};
  const Gate gate{other};
  other.record(later);
  rig.stream.launch_host([] { throw std::runtime_error{"once"}; });
  rig.stream.record(failed);
  rig.stream.wait(later);
  rig.stream.record(later);  // Still pending, among the skipped work, when the failure is reported.
  CHECK_THROWS_AS(failed.synchronize(), AsyncError);

  rig.stream.wait(later);
  gate.open();
  CHECK_NOTHROW(rig.stream.synchronize());
}

}  // namespace cannpp::test
