// FusedSoftmaxGrad for heads with at most a group of queries. Their values would not repay being stored, so
// they are multiplied as they are transposed. The terms meet in the same order as in a block of many rows,
// so a row's bits do not depend on how many others its head has.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// −Σ probs·g, a lane per row.
template <class T, std::size_t Rows>
HWY_INLINE Vector minus_means(const std::array<const T*, Rows>& probs, const float* g, std::size_t keys) {
  Vector total = splat(0);
  Vector lost = splat(0);
  for (std::size_t begin = 0; begin < keys; begin += stretch_keys) {
    Vector sums[Rows];
    CANNPP_UNROLL
    for (Vector& sum : sums) sum = splat(0);
    for_each_vector(
        begin, std::min(begin + stretch_keys, keys), [&](std::size_t key, auto... count) CANNPP_LAMBDA {
          CANNPP_UNROLL
          for (std::size_t r = 0; r < Rows; ++r) {
            sums[r] =
                hn::MulAdd(load(probs[r] + key, count...), load(g + BlockProduct<T>::place(r, key)), sums[r]);
          }
        });
    add_compensated(fold<Reduction::sum>(sums), total, lost);
  }
  return hn::Neg(total);
}

/// A unit is one head, with at most `Rows` queries.
template <class T, std::size_t Rows>
void softmax_grad_few_rows(const SoftmaxGradProblem<T>& problem, void* workspace, Share& share) noexcept {
  float* const g = static_cast<float*>(workspace) + share.lane() * problem.scratch_floats();
  BlockProduct<T> product{problem, g + problem.g_floats()};
  const auto& strides = problem.row_strides;
  const std::size_t rows = problem.queries;

  while (const auto chunk = share.next()) {
    for (Walk<4>::Cursor head{problem.heads, chunk->begin, chunk->end}; !head.done(); head.advance(1)) {
      const Walk<4>::Offsets& at = head.offsets();
      product.template multiply_few<Rows>(problem.grad_output + at[1], rows, problem.values + at[2], g);

      const auto probs = rows_from<Rows>(problem.probs + at[0], strides[0], rows);
      float offsets[group];
      store_folded(minus_means(probs, g, problem.keys), offsets);
      write_rows(rows_from<Rows>(problem.out + at[3], strides[3], rows), problem.keys, false,
                 [&](std::size_t r, std::size_t key, auto... count) CANNPP_LAMBDA {
                   r = std::min(r, rows - 1);
                   const Vector centred =
                       hn::Add(load(g + BlockProduct<T>::place(r, key)), splat(offsets[r]));
                   return hn::Mul(centred, load(probs[r] + key, count...));
                 });
    }
  }
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
