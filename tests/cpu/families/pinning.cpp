#include "conformance/suite.hpp"

#include <cannpp/cpu/pinning.hpp>

namespace cannpp::test::pinning {

TEST_CASE("the end of a PinScope waits for no other work, and swallows no failure", "[pinning]") {
  const Rig<Cpu> rig;
  const Stream unrelated{rig.device};
  const Gate closed{unrelated};
  std::vector<float> host(100'000);
  {
    const PinScope scope{rig.device, host};
    const Gate gate{rig.stream};
    rig.stream.fill(scope, 1);
    rig.stream.launch_host([] { throw std::runtime_error{"later work"}; });
  }
  CHECK(host == std::vector(host.size(), 1.0F));
  CHECK_THAT(message_of<AsyncError>([&] { rig.stream.synchronize(); }), ContainsSubstring("later work"));
}

}  // namespace cannpp::test::pinning
