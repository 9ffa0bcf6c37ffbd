// Queued work keeps its memory alive, and handles may die in any order on any thread.

#include "suite.hpp"

#include <array>
#include <numeric>
#include <utility>

namespace cannpp::test {

TEMPLATE_LIST_TEST_CASE("queued work keeps its tensors and workspace", "[lifetimes]", Backends) {
  using B = TestType;
  const bool pooled_workspace = GENERATE(false, true);
  const Rig<B> rig;
  const Stream<B> other{rig.device};
  std::optional<KnownGradient<B>> gradient{rig};
  const TensorView<float, B> out = gradient->out;
  std::vector<std::size_t> sizes{gradient->probs.size_bytes(), gradient->grad_output.size_bytes(), 8};

  const Gate gate{rig.stream};
  {
    auto [bytes, executor] = get_workspace_size<FusedSoftmaxGrad<float>>(rig.stream, gradient->args());
    DeviceBuffer<std::byte, B> workspace{rig.device, bytes};
    pooled_workspace ? executor.execute(rig.stream) : executor.execute(rig.stream, workspace);
    sizes.push_back(bytes);
  }
  gradient.reset();

  std::vector<DeviceBuffer<std::byte, B>> scribbled;
  for (const std::size_t size : sizes) {
    for (int copy = 0; copy < 3; ++copy)
      other.fill(scribbled.emplace_back(rig.device, size), std::byte{0xFF});
  }
  other.synchronize();
  gate.open();

  CHECK(rig.download(out) == KnownGradient<B>::expected());
  for (const auto& buffer : scribbled) CHECK(rig.holds_only(buffer, std::byte{0xFF}));
}

TEMPLATE_LIST_TEST_CASE("a block waits for every stream that uses it", "[lifetimes]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  const Stream<B> gated{rig.device};
  auto copy = rig.filled(1000, 0);
  std::optional source{rig.filled(1000, 7)};
  const void* const address = source->native();

  const Gate gate{gated};
  gated.copy_async(*source, copy);
  CHECK(rig.holds_only(*source, 7));
  source.reset();
  rig.stream.synchronize();
  const auto meanwhile = rig.filled(1000, 9);
  CHECK(meanwhile.native() != address);

  gate.open();
  gated.synchronize();
  CHECK(rig.holds_only(copy, 7));
  const std::size_t allocations = rig.device.memory_stats().native_allocations;
  const DeviceBuffer<float, B> again{rig.device, 1000};
  CHECK(rig.device.memory_stats().native_allocations == allocations);
  CHECK((again.native() == address || detail::asan::watches(again.native())));
}

TEMPLATE_LIST_TEST_CASE("a pinned buffer outlives its copy", "[lifetimes]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  auto target = rig.filled(512, 0);
  const Gate gate{rig.stream};
  {
    HostBuffer<float, B> host{rig.device, 1024};
    std::ranges::fill(host, 3.0F);
    rig.stream.copy_async(host.slice(256, 512), target);
  }
  HostBuffer<float, B> next{rig.device, 1024};
  std::ranges::fill(next, 4.0F);
  gate.open();
  CHECK(rig.holds_only(target, 3));
}

TEMPLATE_LIST_TEST_CASE("a view keeps its buffer's memory", "[lifetimes]", Backends) {
  const Rig<TestType> rig;
  const auto view = rig.filled(100, 5).view({10}, 20);
  const auto next = rig.filled(100, 6);
  CHECK(rig.holds_only(view, 5));
}

TEMPLATE_LIST_TEST_CASE("a borrowed view holds its owner until its work is over", "[lifetimes]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  auto owner = std::make_shared<DeviceBuffer<float, B>>(rig.device, 64);
  const std::weak_ptr<void> watcher = owner;
  const Gate gate{rig.stream};
  rig.stream.fill(TensorView<float, B>::borrow(rig.device, owner->data(), {8, 8}, {8, 1}, owner), 1);
  owner.reset();
  CHECK_FALSE(watcher.expired());
  gate.open();
  rig.stream.synchronize();
  CHECK(watcher.expired());
}

TEMPLATE_LIST_TEST_CASE("a buffer outlives the stream that used it", "[lifetimes]", Backends) {
  using B = TestType;
  const ReportedErrors reported;
  const Device<B> device = open_device<B>();
  std::optional<DeviceBuffer<float, B>> buffer{std::in_place, device, 1 << 16};
  Stream{device}.fill(*buffer, 1);
  const Stream next{device};
  const Gate gate{next};
  buffer.reset();
  CHECK(device.memory_stats().bytes_pending == 0);
  CHECK(ReportedErrors::take().empty());
}

TEMPLATE_LIST_TEST_CASE("handles may be destroyed in any order and on any thread", "[lifetimes]", Backends) {
  using B = TestType;
  using Op = FusedBiasSoftmax<float>;
  const bool elsewhere = GENERATE(false, true);
  const ReportedErrors reported;
  std::array<std::size_t, 5> order{0, 1, 2, 3, 4};
  do {
    std::optional device{open_device<B>()};
    std::optional<Stream<B>> stream{*device};
    std::optional<Event<B>> event{*device};
    std::optional<DeviceBuffer<float, B>> buffer{std::in_place, *device, 64 * 512};
    const auto view = [&] { return buffer->view({1, 1, 64, 512}); };
    std::optional executor{get_workspace_size<Op>(*stream, {.x = view(), .y = view()}).executor};
    bool ran = false;
    stream->fill(*buffer, 0);
    executor->execute(*stream);
    stream->launch_host([&] { ran = true; });
    stream->record(*event);

    const std::array<std::function<void()>, 5> destroy{[&] { device.reset(); }, [&] { stream.reset(); },
                                                       [&] { event.reset(); }, [&] { buffer.reset(); },
                                                       [&] { executor.reset(); }};
    for (const std::size_t which : order) elsewhere ? on_new_thread(destroy[which]) : destroy[which]();
    REQUIRE(ran);
  } while (std::ranges::next_permutation(order).found);
  CHECK(ReportedErrors::take().empty());
}

TEMPLATE_LIST_TEST_CASE("owners move, and refuse to work once moved from", "[lifetimes]", Backends) {
  using B = TestType;
  using Op = FusedBiasSoftmax<float>;
  const ReportedErrors reported;
  const Rig<B> rig;
  const auto exercise = [](const auto& make, const auto& use) {
    auto first = make();
    auto second = std::move(first);
    auto& alias = second;
    second = std::move(alias);
    use(second);
    // NOLINTNEXTLINE(bugprone-use-after-move): the point of the test.
    CHECK_THAT(message_of([&] { use(first); }), ContainsSubstring("moved from"));
    first = make();
    first = std::move(second);
    use(first);
    std::vector<decltype(first)> many;
    while (many.size() < 9) many.push_back(make());
    for (auto& owner : many) use(owner);
  };

  auto data = rig.filled(8, 0);
  exercise([&] { return Device<B>{0}; }, [](auto& device) { device.synchronize(); });
  exercise([&] { return Stream{rig.device}; }, [](auto& stream) { stream.synchronize(); });
  exercise([&] { return Event{rig.device}; }, [&](auto& event) { rig.stream.record(event); });
  exercise([&] { return DeviceBuffer<float, B>{rig.device, 8}; },
           [&](auto& buffer) { rig.stream.fill(buffer, 1); });
  exercise([&] { return HostBuffer<float, B>{rig.device, 8}; },
           [&](auto& host) { rig.stream.copy(data, host); });
  exercise([&] { return data.view({8}); }, [&](auto& view) { run<Op>(rig.stream, {.x = view, .y = view}); });
  exercise([&] { return get_workspace_size<Op>(rig.stream, {.x = data, .y = data}).executor; },
           [&](auto& executor) { executor.execute(rig.stream); });

  rig.stream.synchronize();
  CHECK(rig.device.memory_stats(MemorySpace::pinned_host).bytes_in_use == 0);
  CHECK(ReportedErrors::take().empty());
}

TEMPLATE_LIST_TEST_CASE("every call works as the first on a new thread", "[lifetimes]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  KnownGradient<B> gradient{rig};
  const Event<B> event{rig.device};
  HostBuffer<float, B> pinned{rig.device, gradient.out.size()};
  auto planned = get_workspace_size<FusedSoftmaxGrad<float>>(rig.stream, gradient.args());
  std::vector<float> result(gradient.out.size());
  const ReportedErrors reported;

  const std::vector<std::function<void()>> calls{
      [&] { Device<B>{Device<B>::count() - 1}.synchronize(); },
      [&] { const Stream<B> stream{rig.device}; },
      [&] { const Event<B> another{rig.device}; },
      [&] { const DeviceBuffer<float, B> buffer{rig.device, 12345}; },
      [&] { const HostBuffer<float, B> buffer{rig.device, 12345}; },
      [&] { rig.device.trim_memory(); },
      [&] { const ResLimitScope limit{rig.device, {.vector_cores = 1}}; },
      [&] { const ResLimitScope limit{rig.stream, {.vector_cores = 1}}; },
      [&] { rig.stream.use_res_limit(); },
      [&] { std::ignore = rig.device.thread_res_limit(); },
      [&] { Stream<B>::borrow(rig.device, rig.stream.native()).fill(gradient.out, 1); },
      [&] { rig.stream.launch_host([] {}); },
      [&] { rig.stream.submit_native({}, {}, [](auto) {}); },
      [&] { run<FusedSoftmaxGrad<float>>(rig.stream, gradient.args()); },
      [&] { planned.executor.rebind(gradient.args()); },
      [&] { planned.executor.execute(rig.stream); },
      [&] { rig.stream.copy_async(gradient.out, pinned); },
      [&] { rig.stream.record(event); },
      [&] { rig.stream.wait(event); },
      [&] { std::ignore = event.ready(); },
      [&] { event.synchronize(); },
      [&] { std::ignore = elapsed(event, event); },
      [&] { rig.stream.copy(gradient.out, result); },
      [&] { rig.stream.synchronize(); },
      [&] { rig.device.synchronize(); },
  };
  for (const auto& call : calls) CHECK_NOTHROW(on_new_thread(call));
  CHECK(result == gradient.expected());
  CHECK(std::ranges::equal(pinned, result));
  CHECK(ReportedErrors::take().empty());
}

TEMPLATE_LIST_TEST_CASE("a device opens again and again, also from many threads", "[lifetimes]", Backends) {
  using B = TestType;
  open_device<B>();
  const auto use_once = [](std::size_t seed) {
    const Device<B> device{0};
    const Stream stream{device};
    DeviceBuffer<std::size_t, B> buffer{device, 3};
    std::array<std::size_t, 3> host{};
    stream.fill(buffer, seed);
    stream.copy(buffer, host);
    if (host[2] != seed) refuse("read {} instead of {}", host[2], seed);
  };
  for (std::size_t round = 0; round < 100; ++round) CHECK_NOTHROW(use_once(round));
  CHECK_NOTHROW(on_threads(8, [&](std::size_t thread) {
    for (std::size_t round = 0; round < 25; ++round) use_once(thread * 100 + round);
  }));
}

}  // namespace cannpp::test
