// One thread per device, each driving its own operation of another library, the way ATB is used.

#include "example.hpp"

#include <cannpp/per_device.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

using namespace cannpp;

// Stands in for that library. Like ATB it takes raw pointers and a native stream, returns status codes, and
// keeps state from Setup to Execute, so no two threads may share an Operation.
// NOLINTBEGIN(readability-identifier-naming): the names are ATB's.
namespace foreign {

struct VariantPack {
  const float* in;
  float* out;
  std::size_t count;
};

struct Context {
  void SetExecuteStream(B::NativeStream native) { stream = native; }

  int device;
  B::NativeStream stream{};
};

/// Swaps the two halves of a tensor, by way of its workspace.
class Operation {
 public:
  int Setup(const VariantPack& pack, std::uint64_t& workspace_size, Context* /*context*/) {
    planned_ = workspace_size = pack.count * sizeof(float);
    return pack.count % 2 == 0 ? 0 : 1;
  }

  int Execute(const VariantPack& pack, std::uint8_t* workspace, std::uint64_t workspace_size,
              Context* context) {
    if (std::exchange(planned_, std::nullopt) != workspace_size) return 2;
    const Device<B> device{context->device};
    const auto copy = [&](const float* from, float* to, std::size_t count) {
      Stream<B>::borrow(device, context->stream)
          .copy_async(TensorView<const float, B>::borrow(device, from, {count}),
                      TensorView<float, B>::borrow(device, to, {count}));
    };
    auto* const staged = reinterpret_cast<float*>(workspace);
    const std::size_t half = pack.count / 2;
    copy(pack.in, staged + half, half);
    copy(pack.in + half, staged, half);
    copy(staged, pack.out, pack.count);
    return 0;
  }

 private:
  std::optional<std::uint64_t> planned_;
};

}  // namespace foreign
// NOLINTEND(readability-identifier-naming)

int main() {
  const auto results = for_each_device<B>({.workspace_bytes = 1 << 20}, [](DeviceWorker<B>& worker) {
    std::vector<float> host{1, 2, 3, static_cast<float>(worker.rank)};
    DeviceBuffer<float, B> x{worker.device, host.size()};
    DeviceBuffer<float, B> y{worker.device, host.size()};
    worker.stream.copy(host, x);

    foreign::Context context{worker.device.id()};
    foreign::Operation operation;
    worker.stream.submit_native({x}, {y, worker.workspace}, [&](B::NativeStream native) {
      context.SetExecuteStream(native);
      const foreign::VariantPack pack{x.data(), y.data(), x.size()};
      std::uint64_t bytes = 0;
      if (const int status = operation.Setup(pack, bytes, &context)) refuse("Setup failed with {}", status);
      if (bytes > worker.workspace.size()) refuse("the operation needs {} bytes of workspace", bytes);
      auto* const workspace = static_cast<std::uint8_t*>(worker.workspace.native());
      if (const int status = operation.Execute(pack, workspace, bytes, &context)) {
        refuse("Execute failed with {}", status);
      }
    });
    worker.stream.copy(y, host);
    return host;
  });

  expect(std::cmp_equal(results.size(), Device<B>::count()), "every device had a thread");
  for (std::size_t rank = 0; rank < results.size(); ++rank) {
    expect(results[rank] == std::vector<float>{3, static_cast<float>(rank), 1, 2}, "its halves are swapped");
  }
}
