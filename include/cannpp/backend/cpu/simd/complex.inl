// The complex products. They differ in their formula alone, which the number of tensors selects.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// (ar + i·ai)(br + i·bi), into `product[0]` and `product[1]`.
HWY_INLINE void multiply_planes(Vector ar, Vector ai, Vector br, Vector bi, Vector* product) {
  product[0] = hn::MulSub(ar, br, hn::Mul(ai, bi));
  product[1] = hn::MulAdd(ai, br, hn::Mul(ar, bi));
}

/// u, v → w, interleaved. `v_sign` is −0 to conjugate v, else 0.
HWY_INLINE void complex_formula(const Vector (&in)[2], Vector (&out)[1], Vector v_sign) {
  const Vector signs = hn::Xor(hn::OddEven(splat(0.0F), splat(-0.0F)), v_sign);
  const Vector cross = hn::Mul(hn::Reverse2(Floats{}, in[0]), hn::Xor(hn::DupOdd(in[1]), signs));
  out[0] = hn::MulAdd(in[0], hn::DupEven(in[1]), cross);
}

/// ur, ui, vr, vi → wr, wi.
HWY_INLINE void complex_formula(const Vector (&in)[4], Vector (&out)[2], Vector v_sign) {
  multiply_planes(in[0], in[1], in[2], hn::Xor(in[3], v_sign), out);
}

/// gwr, gwi, ur, ui, vr, vi → gur, gui, gvr, gvi.
HWY_INLINE void complex_formula(const Vector (&in)[6], Vector (&out)[4], Vector /*v_sign*/) {
  multiply_planes(in[0], in[1], in[4], hn::Neg(in[5]), out);
  multiply_planes(in[0], in[1], in[2], hn::Neg(in[3]), out + 2);
}

enum class Write { partial, whole, past_cache };

/// One evenly spaced run of every tensor, counted in floats.
template <std::size_t Inputs, std::size_t Outputs>
class ComplexRun {
 public:
  using Problem = ComplexProblem<Inputs, Outputs>;
  static constexpr std::size_t floats_per_element = Outputs == 1 ? 2 : 1;

  /// Vectors per turn of the main loops.
  static constexpr std::size_t unrolled = Outputs < 4 ? 4 : 2;
  static constexpr std::size_t turn = unrolled * lanes;

  /// `repeats` has room for a turn per input.
  HWY_INLINE ComplexRun(const Problem& problem, const std::array<std::size_t, Inputs + Outputs>& offsets,
                        float* repeats)
      : v_sign_{splat(problem.conjugate_v ? -0.0F : 0.0F)} {
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Inputs; ++k) {
      inputs_[k] = problem.inputs[k] + offsets[k] * floats_per_element;
      masks_[k] = ~std::size_t{0};
      if (problem.walk.steps()[k] == 0) {
        const Vector element = hn::OddEven(splat(inputs_[k][floats_per_element - 1]), splat(inputs_[k][0]));
        for (std::size_t at = 0; at < turn; at += lanes) store(element, repeats + k * turn + at);
        inputs_[k] = repeats + k * turn;
        masks_[k] = 0;
      }
    }
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Outputs; ++k) {
      outputs_[k] = problem.outputs[k] + offsets[Inputs + k] * floats_per_element;
    }
  }

  HWY_INLINE void multiply(std::size_t length, bool bypass_cache) const {
    std::size_t at = 0;
    // A store that straddles two lines costs two, so a long run first steps to the start of one.
    const std::size_t head = to_next_line(outputs_[0]);
    if (length >= 16 * max_lanes && head % floats_per_element == 0) {
      for (; at < head; at += std::min(lanes, head - at))
        step<Write::partial>(at, std::min(lanes, head - at));
      for (const float* output : outputs_) bypass_cache = bypass_cache && to_next_line(output) == head;
      if (bypass_cache) {
        for (; at + turn <= length; at += turn) step<Write::past_cache>(at, lanes);
      }
    }
    for (; at + turn <= length; at += turn) step<Write::whole>(at, lanes);
    for (; at < length; at += lanes) step<Write::partial>(at, length - at);
  }

 private:
  /// A turn, or `count` floats of one vector. Loads a vector of everything before it stores any, because any
  /// output may be any input.
  template <Write How>
  HWY_INLINE void step(std::size_t at, std::size_t count) const {
    CANNPP_UNROLL
    for (std::size_t offset = 0; offset < (How == Write::partial ? lanes : turn); offset += lanes) {
      Vector in[Inputs];
      Vector out[Outputs];
      CANNPP_UNROLL
      for (std::size_t k = 0; k < Inputs; ++k) {
        const float* from = inputs_[k] + (at & masks_[k]) + offset;
        in[k] = How == Write::partial ? load(from, count) : load(from);
        // Each plane enters two products, and GCC would load it for each.
        if constexpr (floats_per_element == 1) in[k] = in_order(in[k]);
      }
      complex_formula(in, out, v_sign_);
      CANNPP_UNROLL
      for (std::size_t k = 0; k < Outputs; ++k) {
        float* const to = outputs_[k] + at + offset;
        if constexpr (How == Write::partial) store(out[k], to, count);
        if constexpr (How == Write::whole) store(out[k], to);
        if constexpr (How == Write::past_cache) store_past_cache(out[k], to);
      }
    }
  }

  Vector v_sign_;
  const float* inputs_[Inputs];
  std::size_t masks_[Inputs];  // 0 keeps a broadcast input in place.
  float* outputs_[Outputs];
};

template <std::size_t Inputs, std::size_t Outputs>
void multiply_complex(const ComplexProblem<Inputs, Outputs>& problem, void* /*workspace*/,
                      Share& share) noexcept {
  using Run = ComplexRun<Inputs, Outputs>;
  float repeats[Inputs * Run::turn];
  while (const auto chunk = share.next()) {
    typename Walk<Inputs + Outputs>::Cursor cursor{problem.walk, chunk->begin, chunk->end};
    for (; !cursor.done(); cursor.advance(cursor.run())) {
      Run{problem, cursor.offsets(), repeats}.multiply(cursor.run() * Run::floats_per_element,
                                                       problem.bypass_cache);
    }
  }
  if (problem.bypass_cache) hwy::FlushStream();
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
