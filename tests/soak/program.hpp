#pragma once

// One thread's random program. Each step makes its calls and does the same to the model.

#include "holdings.hpp"
#include "products.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <utility>

namespace cannpp::soak {

template <Backend B>
class Program {
 public:
  Program(Commons<B>& commons, Random& random) : commons_{commons}, random_{random}, held_{commons, random} {}

  /// Works on the devices from `first` to `last`.
  void run(std::size_t steps, std::size_t first, std::size_t last) {
    for (std::size_t step = 0; step < steps; ++step) {
      id_ = first + random_.below(last - first + 1);
      other_id_ = random_.one_in(4) ? first + random_.below(last - first + 1) : id_;
      attempt([&] { (this->*next_step())(); });
      tally.operations.add();
    }
    while (!attempt([&] { held_.prepare_to_end(); })) {
    }
  }

 private:
  using Step = void (Program::*)();

  Step next_step() {
    static constexpr std::pair<std::size_t, Step> weights[] = {{28, &Program::upload},
                                                               {14, &Program::fill},
                                                               {20, &Program::copy},
                                                               {8, &Program::copy_constants},
                                                               {14, &Program::multiply},
                                                               {6, &Program::plan},
                                                               {12, &Program::execute},
                                                               {4, &Program::capture},
                                                               {8, &Program::replay},
                                                               {24, &Program::check_in_stream},
                                                               {8, &Program::check_on_host},
                                                               {14, &Program::drop_buffer},
                                                               {5, &Program::drop_stream},
                                                               {4, &Program::hold_up},
                                                               {2, &Program::fail},
                                                               {2, &Program::sabotage},
                                                               {2, &Program::make_a_mistake},
                                                               {6, &Program::synchronize_stream},
                                                               {1, &Program::synchronize_device},
                                                               {1, &Program::trim}};
    std::size_t total = 0;
    for (const auto& entry : weights) total += entry.first;
    const auto* entry = weights;
    for (std::size_t draw = random_.below(total); draw >= entry->first; ++entry) draw -= entry->first;
    return entry->second;
  }

  static bool attempt(const std::invocable auto& step) {
    try {
      step();
      return true;
    } catch (const TimedOut&) {
      tally.timeouts.add();
    } catch (const OutOfMemory&) {
      tally.out_of_memory.add();
    } catch (const Error& error) {
      account_for(error, FailureLedger::none);
    }
    return false;
  }

  static Values snapshot(const Part<B>& part) { return {part.values().begin(), part.values().end()}; }

  void upload() {
    const Buffer<B>& to = held_.buffer(id_);
    const Part<B> part = held_.part_of(to);
    const Values values = random_values(random_, part.count);
    HostBuffer<Value, B> staging{held_.device(id_), values.size()};
    std::ranges::copy(values, staging.begin());
    held_.write(held_.lane_for(id_, {part}), part, values,
                [&](const Stream<B>& stream) { stream.copy_async(staging, to.view(part)); });
  }

  void fill() {
    const Buffer<B>& to = held_.buffer(id_);
    const Part<B> part = held_.part_of(to);
    const Value value = random_values(random_, 1).front();
    held_.write(held_.lane_for(id_, {part}), part, Values(part.count, value),
                [&](const Stream<B>& stream) { stream.fill(to.view(part), value); });
  }

  /// Either end may be on another device than the stream.
  void copy() {
    const Buffer<B>* from = &held_.buffer(id_);
    const Buffer<B>* to = &held_.buffer(other_id_);
    if (random_.one_in(2)) std::swap(from, to);
    const std::size_t count = held_.count_within(std::min(from->size(), to->size()));
    const std::size_t shift = held_.any_shift();
    const Part<B> source = from->part(count, shift);
    const Part<B> target = to->part(count, shift);
    held_.write(held_.lane_for(id_, {source, target}), target, snapshot(source),
                [&](const Stream<B>& stream) {
                  if (other_id_ != id_ || random_.one_in(2))
                    return stream.copy_async(from->view(source), to->view(target));
                  Native<B>::copy_by_own_code(stream, from->view(source), to->view(target));
                });
  }

  /// All threads' streams read one block.
  void copy_constants() {
    if (commons_.devices.empty()) return;
    const SharedDevice<B>& shared = commons_.devices[id_];
    const Buffer<B>& to = held_.buffer(id_);
    const Part<B> part = to.part(std::min(to.size(), shared.values.size()), 0);
    held_.write(held_.lane_for(id_, {part}), part, {shared.values.data(), shared.values.data() + part.count},
                [&](const Stream<B>& stream) {
                  stream.copy_async(shared.constants.view({part.count}), to.view(part));
                });
  }

  void multiply() { products_[id_].multiply(); }
  void plan() { products_[id_].plan(); }
  void execute() { products_[id_].execute(); }
  void capture() { products_[id_].capture(); }
  void replay() { products_[id_].replay(); }

  /// Compares without waiting, so that the buffer can go while its work is still in flight.
  void check_in_stream() {
    const Buffer<B>& buffer = held_.buffer(id_);
    const Part<B> part = held_.part_of(buffer);
    const LanePtr<B> lane = held_.lane_for(id_, {part});
    HostBuffer<Value, B> found{held_.device(id_), part.count};
    const auto stream = lane->stream();
    stream->copy_async(buffer.view(part), found);
    if (lane->failure != FailureLedger::none) return;
    stream->launch_host([found = std::move(found), expected = snapshot(part)] {
      tally.elements_compared.add(compare(found, expected));
    });
  }

  void check_on_host() {
    const Buffer<B>& buffer = held_.buffer(id_);
    const Part<B> part = held_.part_of(buffer);
    const LanePtr<B> lane = held_.lane_for(id_, {part});
    const bool may_be_skipped = lane->failure != FailureLedger::none;
    Values found(part.count, unknown);
    held_.healing(
        *lane, [&](const Stream<B>& stream) { stream.copy(buffer.view(part), found, held_.any_timeout()); });
    if (!may_be_skipped) tally.elements_compared.add(compare(found, part.values()));
  }

  void drop_buffer() { held_.drop_buffer(id_); }
  void drop_stream() { held_.drop_lane(id_); }

  /// Lets work pile up. No check depends on how long it lasts.
  void hold_up() {
    const std::chrono::microseconds pause{random_.below(200)};
    held_.any_lane(id_)->stream()->launch_host([pause] { std::this_thread::sleep_for(pause); });
  }

  /// A stream keeps only its first failure, so one that has failed gets no second.
  void fail() {
    const LanePtr<B> lane = held_.own_lane(id_);
    if (lane->failure != FailureLedger::none) return;
    lane->failure = ledger.open();
    lane->stream()->launch_host(
        [failure = lane->failure] { throw std::runtime_error{FailureLedger::text_of(failure)}; });
  }

  void sabotage() {
    if (commons_.sabotage) Native<B>::sabotage(random_);
  }

  /// The model stays as it is, so a later check finds anything that was written.
  void make_a_mistake() {
    const Buffer<B>& to = held_.buffer(id_);
    const auto stream = held_.any_lane(id_)->stream();
    try {
      stream->copy(Values(2), to.view(to.part(1, 0)));
    } catch (const Error& error) {
      if (std::string_view{error.what()}.find("src has 2 elements") != std::string_view::npos) return;
      throw;
    }
    require(false, "a copy of two elements into one was not refused");
  }

  void synchronize_stream() {
    held_.healing(*held_.any_lane(id_),
                  [&](const Stream<B>& stream) { stream.synchronize(held_.any_timeout()); });
  }

  void synchronize_device() { held_.synchronize_device(id_); }

  void trim() {
    const std::size_t reserved = held_.device(id_).memory_stats().bytes_reserved();
    require(commons_.devices.empty() || reserved <= memory_limit, "the pool has {} bytes, past its limit",
            reserved);
    held_.device(id_).trim_memory();
  }

  Commons<B>& commons_;
  Random& random_;
  Holdings<B> held_;
  std::array<Products<B>, device_count> products_{{{held_, random_, 0}, {held_, random_, 1}}};
  std::size_t id_ = 0;  // The device of the present step.
  std::size_t other_id_ = 0;
};

}  // namespace cannpp::soak
