#pragma once

// Other libraries' ways to do the same work. Each function appends its own to the list.

#include "loops.hpp"
#include "problems.hpp"

#include <cstddef>

namespace cannpp::bench {

/// Applies to contenders made afterwards.
void set_peer_threads(std::size_t threads);

/// Wakes the peers' threads on a core each. Left to the kernel, they may share one for many milliseconds.
void spread_peer_threads();

/// Comes before any other use of the peers. Throws unless each of them confirms it.
void hold_peers_to_avx2();

void add_onednn(const Softmax& problem, Contenders& contenders);
void add_onednn(const Gradient& problem, Contenders& contenders);

void add_aten(const Softmax& problem, Contenders& contenders);
void add_aten(const Gradient& problem, Contenders& contenders);
void add_aten(const Product& problem, Contenders& contenders);
void add_aten(const ProductGradient& problem, Contenders& contenders);

void add_volk(const Product& problem, Contenders& contenders);
void add_volk(const ProductGradient& problem, Contenders& contenders);

inline void add_peers(const Softmax& problem, Contenders& contenders) {
  add_onednn(problem, contenders);
  add_aten(problem, contenders);
}

inline void add_peers(const Gradient& problem, Contenders& contenders) {
  add_onednn(problem, contenders);
  add_aten(problem, contenders);
}

template <class Problem>
  requires std::same_as<Problem, Product> || std::same_as<Problem, ProductGradient>
void add_peers(const Problem& problem, Contenders& contenders) {
  add_volk(problem, contenders);
  add_aten(problem, contenders);
}

}  // namespace cannpp::bench
