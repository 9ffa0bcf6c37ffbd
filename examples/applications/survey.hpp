#pragma once

// A synthetic seismic survey over point scatterers, and the test of an image against them. The data are rays
// traced in the time domain, so they share nothing with the migration.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <vector>

namespace seismic {

/// Row-major samples: a shot record of time by receiver, or an image of depth by position.
struct Panel {
  Panel(std::size_t height, std::size_t width) : rows{height}, columns{width}, samples(height * width) {}

  float& at(std::size_t row, std::size_t column) { return samples[row * columns + column]; }
  float at(std::size_t row, std::size_t column) const { return samples[row * columns + column]; }

  float peak() const {
    const auto [lowest, highest] = std::ranges::minmax(samples);
    return std::max(-lowest, highest);
  }

  std::size_t rows, columns;
  std::vector<float> samples;
};

struct Cell {
  std::size_t depth, position;
};

struct Survey {
  static constexpr double spacing = 10;         // Metres between receivers, and between depths.
  static constexpr double interval = 0.004;     // Seconds between samples.
  static constexpr double velocity = 2000;      // Metres per second.
  static constexpr double peak_frequency = 20;  // Of the wavelet, in hertz.

  std::size_t receivers, depths, times, shots;
  std::vector<Cell> scatterers;

  static Survey full() { return {192, 96, 576, 8, {{24, 48}, {32, 140}, {50, 96}, {72, 60}, {78, 128}}}; }
  static Survey small() { return {48, 24, 128, 4, {{12, 15}, {17, 32}}}; }

  /// The receiver at which a shot is fired.
  std::size_t source_of(std::size_t shot) const { return (2 * shot + 1) * receivers / (2 * shots); }

  /// Each scatterer sends the wavelet back along a hyperbola.
  Panel record(std::size_t shot) const {
    Panel traces{times, receivers};
    for (std::size_t receiver = 0; receiver < receivers; ++receiver) {
      for (const Cell& scatterer : scatterers) {
        const double down = distance(scatterer, {0, source_of(shot)});
        const double up = distance(scatterer, {0, receiver});
        for (std::size_t time = 0; time < times; ++time) {
          const double lag = static_cast<double>(time) * interval - (down + up) / velocity;
          traces.at(time, receiver) += static_cast<float>(ricker(lag) / std::sqrt(down * up));
        }
      }
    }
    return traces;
  }

  /// The weakest scatterer's cell, over the strongest cell that lies half a wavelength or more from all of
  /// them. 0 if any scatterer's cell is not the brightest of its surroundings.
  float contrast(const Panel& image) const {
    float weakest = std::numeric_limits<float>::max();
    float clutter = 0;
    for (std::size_t index = 0; index < image.samples.size(); ++index) {
      const Cell cell{index / image.columns, index % image.columns};
      const auto distance_to = [&](const Cell& scatterer) { return distance(scatterer, cell); };
      const Cell nearest = std::ranges::min(scatterers, {}, distance_to);
      const float focus = image.at(nearest.depth, nearest.position);
      const float strength = std::abs(image.samples[index]);
      weakest = std::min(weakest, focus);
      if (std::isnan(strength)) return 0;
      if (distance_to(nearest) >= velocity / peak_frequency / 2) {
        clutter = std::max(clutter, strength);
      } else if (strength > focus) {
        return 0;
      }
    }
    return weakest / clutter;
  }

 private:
  static double distance(const Cell& a, const Cell& b) {
    return spacing * std::hypot(static_cast<double>(a.depth) - static_cast<double>(b.depth),
                                static_cast<double>(a.position) - static_cast<double>(b.position));
  }

  static double ricker(double seconds) {
    const double phase = std::numbers::pi * peak_frequency * seconds;
    return std::abs(phase) < 5 ? (1 - 2 * phase * phase) * std::exp(-phase * phase) : 0;
  }
};

}  // namespace seismic
