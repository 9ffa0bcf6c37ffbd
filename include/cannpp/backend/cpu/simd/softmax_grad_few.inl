// FusedSoftmaxGrad for heads with at most a group of queries. Their values would not repay being stored, so
// they are multiplied as they are transposed. The terms meet in the same order as in a block of many rows,
// so a row's bits do not depend on how many others its head has.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// −Σ probs·g, a lane per row.
template <class T>
HWY_INLINE Vector minus_means(const std::array<const T*, group>& probs,
                              const std::array<const float*, group>& g, std::size_t keys) {
  Vector total = splat(0);
  Vector lost = splat(0);
  for (std::size_t begin = 0; begin < keys; begin += stretch_keys) {
    Vector sums[group];
    CANNPP_UNROLL
    for (Vector& sum : sums) sum = splat(0);
    for_each_vector(begin, std::min(begin + stretch_keys, keys),
                    [&](std::size_t key, auto... count) CANNPP_LAMBDA {
                      CANNPP_UNROLL
                      for (std::size_t r = 0; r < group; ++r) {
                        sums[r] = hn::MulAdd(load(probs[r] + key, count...),
                                             load(g[r] + BlockProduct<T>::place(0, key)), sums[r]);
                      }
                    });
    add_compensated(fold<Reduction::sum>(sums), total, lost);
  }
  return hn::Neg(total);
}

/// A unit is one head, with at most `Rows` queries. A group is one head's rows, or the single rows of several
/// heads, whose long chains of sums then overlap.
template <class T, std::size_t Rows>
void softmax_grad_few_rows(const SoftmaxGradProblem<T>& problem, void* workspace, Share& share) noexcept {
  using Product = BlockProduct<T>;
  float* const g = static_cast<float*>(workspace) + share.lane() * problem.scratch_floats();
  Product product{problem, g + problem.g_floats()};
  const Walk<4>::Offsets& steps = problem.heads.steps();
  const Walk<4>::Offsets& strides = Rows == 1 ? steps : problem.row_strides;
  const std::size_t queries = Rows == 1 ? 1 : problem.queries;

  while (const auto chunk = share.next()) {
    for (Walk<4>::Cursor head{problem.heads, chunk->begin, chunk->end}; !head.done();) {
      const Walk<4>::Offsets& at = head.offsets();
      const std::size_t heads = std::min(head.run(), group / Rows);
      for (std::size_t h = 0; h < heads; ++h) {
        product.template multiply_few<Rows>(problem.grad_output + at[1] + h * steps[1], queries,
                                            problem.values + at[2] + h * steps[2], g + Product::place(h, 0));
      }

      const std::size_t rows = heads * queries;
      const auto probs = rows_from<group>(problem.probs + at[0], strides[0], rows);
      const auto g_rows = rows_from<group, const float>(g, Product::place(1, 0), rows);
      float offsets[group];
      store_folded(minus_means(probs, g_rows, problem.keys), offsets);
      write_rows(rows_from<group>(problem.out + at[3], strides[3], rows), problem.keys, false,
                 [&](std::size_t r, std::size_t key, auto... count) CANNPP_LAMBDA {
                   const Vector centred =
                       hn::Add(load(g_rows[r] + Product::place(0, key)), splat(offsets[r]));
                   return hn::Mul(centred, load(probs[r] + key, count...));
                 });
      head.advance(heads);
    }
  }
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
