#pragma once

// Shot-profile migration by phase shift. The device carries the source's and the receivers' wavefields down
// one depth at a time, in frequency and wavenumber. The host transforms each depth back and correlates them.

#include "example.hpp"
#include "survey.hpp"

#include <kiss_fft.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <numbers>
#include <vector>

namespace seismic {

using Complex = std::complex<float>;

/// An unscaled transform of one length and direction.
class Fft {
 public:
  enum Direction { forward, inverse };

  Fft(std::size_t length, Direction direction)
      : plan_{kiss_fft_alloc(static_cast<int>(length), direction, nullptr, nullptr), std::free} {
    if (!plan_) throw std::bad_alloc{};
  }

  void operator()(const Complex* in, Complex* out) const {
    kiss_fft(plan_.get(), reinterpret_cast<const kiss_fft_cpx*>(in), reinterpret_cast<kiss_fft_cpx*>(out));
  }

 private:
  std::unique_ptr<kiss_fft_state, void (*)(void*)> plan_;
};

/// Adds up the images of shots on one device.
class Migration {
 public:
  Migration(const cannpp::Device<B>& device, const Survey& survey)
      : survey_{survey},
        frequencies_{static_cast<std::size_t>(2.5 * Survey::peak_frequency * duration())},
        wavenumbers_{2 * survey.receivers},  // The padding keeps waves from coming round the other edge.
        image_{survey.depths, survey.receivers},
        compute_{device},
        transfer_{device},
        propagated_{device},
        stages_{Stage{device, 2 * field_size()}, Stage{device, 2 * field_size()}} {
    cannpp::DeviceBuffer<Complex, B> propagator{device, field_size()};
    compute_.copy(phase_shifts(), propagator);
    // Planned once, there and back between the two stages. The plans keep the propagator alive.
    for (std::size_t to = 0; to < 2; ++to) {
      auto planned = cannpp::get_workspace_size<Propagate>(
          compute_, {.u = stages_[1 - to].fields.view({2, frequencies_, wavenumbers_}),
                     .v = propagator.view({frequencies_, wavenumbers_}),
                     .w = stages_[to].fields.view({2, frequencies_, wavenumbers_})});
      step_into_.push_back(std::move(planned.executor));
    }
  }

  [[nodiscard]] const Panel& image() const { return image_; }

  void add_shot(const Panel& record, std::size_t source) {
    transform_to_spectra(record, source, stages_[0].on_host.data());
    compute_.copy_async(stages_[0].on_host, stages_[0].fields);
    // While the host images one depth, the device computes and downloads the next. A stage is free again by
    // then, since the host has waited for what it held before.
    start_depth(1);
    for (std::size_t depth = 1; depth < survey_.depths; ++depth) {
      if (depth + 1 < survey_.depths) start_depth(depth + 1);
      const Stage& stage = stages_[depth % 2];
      stage.downloaded.synchronize();
      correlate(stage.on_host.data(), depth);
    }
  }

 private:
  using Propagate = cannpp::ComplexMul<Complex>;

  /// Both wavefields at one depth, as [2, frequency, wavenumber].
  struct Stage {
    Stage(const cannpp::Device<B>& device, std::size_t size)
        : fields{device, size}, on_host{device, size}, downloaded{device} {}

    cannpp::DeviceBuffer<Complex, B> fields;
    cannpp::HostBuffer<Complex, B> on_host;
    cannpp::Event<B> downloaded;
  };

  static constexpr double two_pi = 2 * std::numbers::pi;

  [[nodiscard]] double duration() const { return static_cast<double>(survey_.times) * Survey::interval; }
  [[nodiscard]] std::size_t field_size() const { return frequencies_ * wavenumbers_; }

  /// Asynchronous.
  void start_depth(std::size_t depth) {
    Stage& stage = stages_[depth % 2];
    step_into_[depth % 2].execute(compute_);
    compute_.record(propagated_);
    transfer_.wait(propagated_);
    transfer_.copy_async(stage.fields, stage.on_host);
    transfer_.record(stage.downloaded);
  }

  /// exp(i·kz·Δz), with kz² = (ω/v)² − kx². Evanescent waves, whose kz is imaginary, are dropped.
  [[nodiscard]] std::vector<Complex> phase_shifts() const {
    std::vector<Complex> shifts;
    for (std::size_t frequency = 0; frequency < frequencies_; ++frequency) {
      const double k = two_pi * static_cast<double>(frequency) / (duration() * Survey::velocity);
      for (std::size_t index = 0; index < wavenumbers_; ++index) {
        const auto cycles = static_cast<double>(std::min(index, wavenumbers_ - index));
        const double kx = two_pi * cycles / (static_cast<double>(wavenumbers_) * Survey::spacing);
        shifts.push_back(k > kx ? Complex{std::polar(1.0, std::sqrt(k * k - kx * kx) * Survey::spacing)} : 0);
      }
    }
    return shifts;
  }

  /// The source's field is kept as its conjugate, which goes down by the same phase shift as the receivers'.
  /// It starts as i, to undo the 45° by which each of the two turns on its way down in two dimensions.
  void transform_to_spectra(const Panel& record, std::size_t source, Complex* spectra) const {
    std::vector<Complex> surface(2 * field_size());
    std::vector<Complex> trace(survey_.times);
    std::vector<Complex> spectrum(survey_.times);
    for (std::size_t receiver = 0; receiver < survey_.receivers; ++receiver) {
      for (std::size_t time = 0; time < survey_.times; ++time) trace[time] = record.at(time, receiver);
      to_frequency_(trace.data(), spectrum.data());
      for (std::size_t frequency = 0; frequency < frequencies_; ++frequency) {
        const std::size_t index = frequency * wavenumbers_ + receiver;
        surface[index] = spectrum[frequency];
        if (receiver == source) surface[field_size() + index] = {0, 1};
      }
    }
    for (std::size_t row = 0; row < surface.size(); row += wavenumbers_)
      to_wavenumber_(&surface[row], spectra + row);
  }

  /// A scatterer lies where both fields are at the same time.
  void correlate(const Complex* spectra, std::size_t depth) {
    std::vector<Complex> received(wavenumbers_);
    std::vector<Complex> sent(wavenumbers_);
    for (std::size_t row = 0; row < field_size(); row += wavenumbers_) {
      to_position_(spectra + row, received.data());
      to_position_(spectra + field_size() + row, sent.data());
      for (std::size_t position = 0; position < survey_.receivers; ++position)
        image_.at(depth, position) += (received[position] * sent[position]).real();
    }
  }

  Survey survey_;
  std::size_t frequencies_;
  std::size_t wavenumbers_;
  Fft to_frequency_{survey_.times, Fft::forward};
  Fft to_wavenumber_{wavenumbers_, Fft::forward};
  Fft to_position_{wavenumbers_, Fft::inverse};
  Panel image_;

  cannpp::Stream<B> compute_;
  cannpp::Stream<B> transfer_;
  cannpp::Event<B> propagated_;
  std::array<Stage, 2> stages_;
  std::vector<cannpp::OpExecutor<Propagate, B>> step_into_;
};

/// The image of every `stride`-th shot from `first` on. Prints a line as each one ends.
inline Panel migrate(const cannpp::Device<B>& device, const Survey& survey, std::size_t first = 0,
                     std::size_t stride = 1) {
  Migration migration{device, survey};
  for (std::size_t shot = first; shot < survey.shots; shot += stride) {
    migration.add_shot(survey.record(shot), survey.source_of(shot));
    fmt::print("{} device {}: migrated shot {} of {}\n", B::name, device.id(), shot + 1, survey.shots);
    std::fflush(stdout);
  }
  return migration.image();
}

}  // namespace seismic
