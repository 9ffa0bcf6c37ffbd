#pragma once

// What the two migration programs share: their command line, their picture and the check of their image.

#include "example.hpp"
#include "survey.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <span>
#include <string>
#include <string_view>

namespace seismic {

struct Options {
  Survey survey;
  std::string picture;
};

/// Ends the program if the command line is wrong.
inline Options parse(std::span<char*> arguments) {
  const std::string_view size = arguments.size() > 1 ? arguments[1] : "full";
  if (arguments.size() > 3 || (size != "full" && size != "small")) {
    fmt::print(stderr, "usage: {} [full|small [PICTURE.pgm]]\n", arguments[0]);
    std::exit(2);
  }
  return {size == "full" ? Survey::full() : Survey::small(),
          arguments.size() > 2 ? arguments[2] : "migration.pgm"};
}

/// A binary PGM file, in which mid-grey is zero. Returns whether it was written.
inline bool write_picture(const Panel& image, const std::string& path) {
  std::ofstream file{path, std::ios::binary};
  file << fmt::format("P5\n{} {}\n255\n", image.columns, image.rows);
  const float peak = image.peak();
  for (const float sample : image.samples)
    file.put(static_cast<char>(std::lround(127.5F * (1 + sample / peak))));
  file.close();
  return file.good();
}

inline void show_and_check(const Panel& image, const Options& options) {
  expect(write_picture(image, options.picture), fmt::format("the image is written to {:?}", options.picture));
  const float contrast = options.survey.contrast(image);
  expect(contrast > 3,
         fmt::format("all {} scatterers focus in their own cells, {:.1f} times above the clutter",
                     options.survey.scatterers.size(), contrast));
}

}  // namespace seismic
