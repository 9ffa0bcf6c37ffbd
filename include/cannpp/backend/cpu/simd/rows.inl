// Passes over a few rows side by side. The rows share a loop, its short last step and its reduction, so a
// narrow or ragged row costs little more than its elements.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// Lane r of the result is the reduction of `rows[r]`, for one row or a group. A group shares each shuffle,
/// and a row's lanes meet in the same order either way.
template <Reduction Kind, std::size_t Rows>
  requires(Rows == 1 || Rows == group)
HWY_INLINE Vector fold(const Vector (&rows)[Rows]) {
  const auto join = [](Vector a, Vector b) CANNPP_LAMBDA {
    const Vector both[] = {a, b};
    return combine<Kind, 2>(both);
  };
  const auto zip = [&](Vector a, Vector b) CANNPP_LAMBDA {
    return join(hn::InterleaveLower(Floats{}, a, b), hn::InterleaveUpper(Floats{}, a, b));
  };
  Vector folded = zip(zip(rows[0], rows[2 % Rows]), zip(rows[1 % Rows], rows[3 % Rows]));
#if HWY_MAX_BYTES > 16
  folded = join(folded, hn::SwapAdjacentBlocks(folded));
#endif
  return lanes > 8 ? join(folded, hn::ReverseBlocks(Floats{}, folded)) : folded;
}

/// Stores the lanes that `fold` fills.
HWY_INLINE void store_folded(Vector folded, float* to) {
  const hn::FixedTag<float, group> few;
  hn::StoreU(hn::ResizeBitCast(few, folded), few, to);
}

/// Calls `step(column)` for each whole vector, and `step(column, count)` for what is left.
template <std::invocable<std::size_t> Step>
HWY_INLINE void for_each_vector(std::size_t begin, std::size_t end, const Step& step) {
  for (; begin + lanes <= end; begin += lanes) step(begin);
  if (begin < end) step(begin, end - begin);
}

/// The starts of `count` rows. The last one stands in for missing ones.
template <std::size_t Rows, class T>
HWY_INLINE std::array<T*, Rows> rows_from(T* first, std::size_t stride, std::size_t count) {
  std::array<T*, Rows> rows{first};
  CANNPP_UNROLL
  for (std::size_t r = 1; r < Rows; ++r) rows[r] = rows[r - 1] + (r < count ? stride : 0);
  return rows;
}

/// Whether every row starts a cache line, as `write_rows` needs to bypass the cache.
template <class T>
HWY_INLINE bool rows_start_lines(const T* first, std::size_t stride) {
  return to_next_line(first) == 0 && stride * sizeof(T) % cache_line == 0;
}

/// Stores `value_at(row, column, count...)`. It takes a column of all rows before it stores any, so the rows
/// may be inputs too, and one may come twice.
template <class T, std::size_t Rows, std::invocable<std::size_t, std::size_t> ValueAt>
HWY_INLINE void write_rows(const std::array<T*, Rows>& rows, std::size_t width, bool bypass_cache,
                           const ValueAt& value_at) {
  Vector values[Rows];
  const auto take = [&](std::size_t column, auto... count) CANNPP_LAMBDA {
    CANNPP_UNROLL
    for (std::size_t r = 0; r < Rows; ++r) values[r] = value_at(r, column, count...);
  };
  std::size_t streamed = 0;
  for (; bypass_cache && streamed + lanes <= width; streamed += lanes) {
    take(streamed);
    CANNPP_UNROLL
    for (std::size_t r = 0; r < Rows; ++r) store_past_cache(values[r], rows[r] + streamed);
  }
  for_each_vector(streamed, width, [&](std::size_t column, auto... count) CANNPP_LAMBDA {
    take(column, count...);
    CANNPP_UNROLL
    for (std::size_t r = 0; r < Rows; ++r) store(values[r], rows[r] + column, count...);
  });
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
