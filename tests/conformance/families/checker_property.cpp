// Random programs under the Checker, against an oracle that keeps every element and every edge.

#include "conformance/suite.hpp"
#include "support/happens_before.hpp"

#include <cannpp/checker.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <random>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

namespace cannpp::test::checker_property {
namespace {

using Verdict = std::optional<Hazard::Kind>;

struct Tally {
  std::size_t races = 0, unwritten_reads = 0, accepted = 0;
};

struct Mix {
  std::size_t elements;  ///< Of each buffer. Views have up to 32.
  std::size_t steps;
  bool host_waits;  ///< Without them, nothing is ever known to have ended.
};

template <Backend B>
class Program {
 public:
  Program(const Device<B>& device, unsigned seed, Mix mix, Tally& tally)
      : device_{device}, random_{seed}, mix_{mix}, tally_{tally}, host_{device, mix.elements} {
    for (std::size_t count = 1 + below(4); count-- > 0;) streams_.emplace_back(device);
    for (std::size_t count = 3; count-- > 0;) events_.emplace_back(device);
    for (std::size_t& id : ids_) {
      buffers_.emplace_back(device, mix.elements);
      id = oracle_.add_memory(mix.elements);
      if (below(3) > 0) fill(0, {buffers_.back(), {id, HappensBefore::elements_of(Layout{mix.elements}, 0)}});
    }
  }

  /// The first step on which the Checker and the oracle disagree.
  std::optional<std::size_t> run() {
    for (std::size_t step = 0; step < mix_.steps; ++step) {
      const std::size_t stream = below(streams_.size());
      const std::size_t choice = below(mix_.host_waits ? 20 : 17);
      choice < 10 ? use_memory(stream) : choice < 17 ? use_event(stream) : wait_on_host(stream);
      if (!agreed_) return step;
    }
    return std::nullopt;
  }

 private:
  using Touch = HappensBefore::Touch;

  struct Part {
    TensorView<float, B> view;
    Touch touch;
  };

  std::size_t below(std::size_t limit) { return random_() % limit; }

  Part part(std::size_t buffer, const Shape& shape, const Shape& strides) {
    const Layout layout{shape, strides};
    const std::size_t offset = below(mix_.elements - layout.span() + 1);
    Part made{buffers_[buffer].strided_view(shape, strides, offset),
              {ids_[buffer], HappensBefore::elements_of(layout, offset)}};
    if (addresses_[buffer] != nullptr && below(2) == 0) {
      made.view = TensorView<float, B>::borrow(device_, addresses_[buffer] + offset, shape, strides);
    }
    return made;
  }

  /// Its axes may overlap, interleave or stand still.
  Part any_part() {
    return part(below(3), {1 + below(2), 1 + below(3), 1 + below(3)}, {below(12), below(7), below(4)});
  }

  void attempt(std::optional<std::size_t> stream, const std::vector<Touch>& reads,
               const std::vector<Touch>& writes, const std::function<void()>& call) {
    const Verdict expected = oracle_.races(stream, reads, writes) ? Verdict{Hazard::Kind::race}
                             : oracle_.reads_unwritten(reads)     ? Verdict{Hazard::Kind::unwritten_read}
                                                                  : std::nullopt;
    Verdict found;
    try {
      call();
      oracle_.add_work(stream, reads, writes);
    } catch (const Hazard& hazard) {
      found = hazard.kind();
    }
    agreed_ = agreed_ && found == expected;
    refused_ = found.has_value();
    ++(!found ? tally_.accepted : found == Hazard::Kind::race ? tally_.races : tally_.unwritten_reads);
  }

  void fill(std::size_t stream, const Part& dst) {
    attempt(stream, {}, {dst.touch}, [&] { streams_[stream].fill(dst.view, 1); });
  }

  void use_memory(std::size_t index) {
    const Stream<B>& stream = streams_[index];
    const std::size_t count = 1 + below(8);
    const std::size_t buffer = below(3);
    const Part run = part(buffer, {count}, {1});
    const std::size_t offset = below(mix_.elements - count + 1);
    const Touch pinned{host_id_, HappensBefore::elements_of(Layout{count}, offset)};
    const Touch element{host_id_, {offset}};
    switch (below(mix_.host_waits ? 13 : 10)) {
      case 0:
        return fill(index, run);
      case 1: {
        const Part dst = part((buffer + 1) % 3, {count}, {1});
        return attempt(index, {run.touch}, {dst.touch}, [&] { stream.copy_async(run.view, dst.view); });
      }
      case 2:
        return attempt(index, {run.touch}, {pinned},
                       [&] { stream.copy_async(run.view, host_.slice(offset, count)); });
      case 3:
        return attempt(index, {pinned}, {run.touch},
                       [&] { stream.copy_async(host_.slice(offset, count), run.view); });
      case 4:
        return below(2) == 0
                   ? attempt({}, {element}, {}, [&] { std::ignore = &std::as_const(host_)[offset]; })
                   : attempt({}, {}, {element}, [&] { host_[offset] = 1; });
      case 5:
        return multiply(index, buffer);
      case 6:
      case 7:
      case 8:
      case 9: {
        const Part in = any_part();
        const Part out = any_part();
        if (below(2) == 0) {
          return attempt(index, {in.touch}, {}, [&] { stream.submit_native({in.view}, {}, [](auto) {}); });
        }
        return attempt(index, {}, {in.touch, out.touch},
                       [&] { stream.submit_native({}, {in.view, out.view}, [](auto) {}); });
      }
      case 10:
        attempt(index, {run.touch}, {}, [&] { stream.copy(run.view, std::vector<float>(count)); });
        if (!refused_) oracle_.host_waits_for(oracle_.mark(index));
        return;
      case 11:
        if (addresses_[buffer] != nullptr) return;  // Work on a borrowed view would outlive the memory.
        buffers_[buffer] = {device_, mix_.elements};
        ids_[buffer] = oracle_.add_memory(mix_.elements);
        return;
      default:
        addresses_[buffer] = buffers_[buffer].data();
        return oracle_.count_as_written(ids_[buffer]);
    }
  }

  void multiply(std::size_t stream, std::size_t buffer) {
    const std::size_t width = 1 + below(3);
    const Shape shape{1 + below(3), width};
    const auto rows = [&](std::size_t of) { return part(of % 3, shape, {width + below(6), 1}); };
    const std::array parts{rows(buffer), rows(buffer), rows(buffer + 1), rows(buffer + 2)};
    const auto& u = parts[0].view;
    const auto& v = parts[1].view;
    attempt(stream, {parts[0].touch, parts[1].touch}, {parts[2].touch, parts[3].touch}, [&] {
      cannpp::run<ComplexMul<float>>(streams_[stream], {u, u, v, v, parts[2].view, parts[3].view});
    });
  }

  void use_event(std::size_t stream) {
    const std::size_t event = below(3);
    if (below(2) == 0) {
      streams_[stream].record(events_[event]);
      records_[event] = oracle_.mark(stream);
    } else {
      streams_[stream].wait(events_[event]);
      if (records_[event]) oracle_.stream_waits_for(stream, *records_[event]);
    }
  }

  void wait_on_host(std::size_t stream) {
    const std::size_t event = below(3);
    std::optional<HappensBefore::Node> passed = oracle_.mark(stream);
    switch (below(8)) {
      case 0:
        streams_[stream].synchronize();
        break;
      case 1:
        streams_[stream] = Stream{device_};
        break;
      case 2:
        while (!streams_[stream].ready()) std::this_thread::yield();
        break;
      case 3:
        events_[event].synchronize();
        passed = records_[event];
        break;
      case 4:
        while (!events_[event].ready()) std::this_thread::yield();
        passed = records_[event];
        break;
      case 5:
        device_.synchronize();
        for (std::size_t each = 0; each < streams_.size(); ++each) oracle_.host_waits_for(oracle_.mark(each));
        break;
      case 6:
        events_[event] = Event{device_};
        passed = records_[event] = std::nullopt;
        break;
      default:  // The library learns how far the work has got, but the program does not.
        device_.trim_memory();
        passed.reset();
    }
    if (passed) oracle_.host_waits_for(*passed);
  }

  const Device<B>& device_;
  std::mt19937 random_;
  Mix mix_;
  Tally& tally_;
  bool agreed_ = true;
  bool refused_ = false;

  HappensBefore oracle_;
  std::size_t host_id_ = oracle_.add_memory(mix_.elements);
  std::array<std::size_t, 3> ids_{};
  std::array<std::optional<HappensBefore::Node>, 3> records_;

  HostBuffer<float, B> host_;
  std::vector<DeviceBuffer<float, B>> buffers_;
  std::array<float*, 3> addresses_{};
  std::vector<Event<B>> events_;
  std::vector<Stream<B>> streams_;
};

template <Backend B>
void check_programs(unsigned count, Mix mix) {
  const Device<B> device = open_device<B>();
  const Checker checker{device};
  Tally tally;
  for (unsigned seed = 0; seed < count; ++seed) {
    if (const auto step = Program<B>{device, seed, mix, tally}.run())
      FAIL("seed " << seed << ", step " << *step);
  }
  INFO(tally.races << " races, " << tally.unwritten_reads << " unwritten reads, " << tally.accepted
                   << " accepted");
  CHECK(std::min({tally.races, tally.unwritten_reads, tally.accepted}) > count * mix.steps / 200);
}

TEMPLATE_LIST_TEST_CASE("the Checker agrees with brute force on random programs", "[checker]", Backends) {
  check_programs<TestType>(Traits<TestType>::thinning == 1 ? 10'000 : 100,
                           {.elements = 32, .steps = 32, .host_waits = true});
}

// Long enough for the Checker to have to merge uses.
TEMPLATE_LIST_TEST_CASE("the Checker agrees with brute force on programs that never wait", "[checker]",
                        Backends) {
  check_programs<TestType>(Traits<TestType>::thinning == 1 ? 6 : 1,
                           {.elements = 2048, .steps = 4000, .host_waits = false});
}

}  // namespace
}  // namespace cannpp::test::checker_property
