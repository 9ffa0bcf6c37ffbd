// Loads, stores and reductions that the kernels share. All arithmetic is on vectors of float.
//
// A product that is then added is always written as MulAdd. Left to the compiler, one copy of a loop body
// might be fused and another not, and an element's bits would depend on its position.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr std::size_t lanes = HWY_MAX_BYTES / sizeof(float);
static_assert(max_lanes % lanes == 0);
inline constexpr std::size_t registers = HWY_ARCH_X86 && lanes < 16 ? 16 : 32;

/// Whether two bfloat16 products can be added to a float in one instruction.
inline constexpr bool has_bfloat16_dot = HWY_TARGET == HWY_AVX3_ZEN4;

HWY_INLINE Vector splat(float value) { return hn::Set(Floats{}, value); }

/// The lanes in which elements of type T lie in memory.
template <class T>
using Stored = hn::Rebind<std::conditional_t<sizeof(T) == 2, std::uint16_t, float>, Floats>;

template <class T>
using HalfLanes =
    hn::Rebind<std::conditional_t<std::same_as<T, float16>, hwy::float16_t, hwy::bfloat16_t>, Floats>;

template <class T>
HWY_INLINE Vector widen(hn::Vec<Stored<T>> stored) {
  if constexpr (sizeof(T) == 2) {
    const Vector wide = hn::PromoteTo(Floats{}, hn::BitCast(HalfLanes<T>{}, stored));
    if constexpr (std::same_as<T, float16> && HWY_TARGET == HWY_SSE2) {
      // Highway's emulation reads infinities and NaNs as numbers from 2¹⁶ up.
      const auto special = hn::Ge(hn::Abs(wide), splat(0x1p16F));
      return hn::Or(wide, hn::IfThenElseZero(special, splat(std::numeric_limits<float>::infinity())));
    }
    return wide;
  } else {
    return stored;
  }
}

/// Two vectors as bfloat16, in the place of one.
HWY_INLINE Vector narrow_pair(Vector low, Vector high) {
  if constexpr (has_bfloat16_dot) {
    return hn::BitCast(Floats{}, hn::OrderedDemote2To(hn::Repartition<hwy::bfloat16_t, Floats>{}, low, high));
  } else {
    // To nearest, ties to even. Highway's emulation also keeps a NaN's lower half from carrying. Here that
    // half is zero, since every NaN comes from a bfloat16 or is the default one.
    const hn::RebindToUnsigned<Floats> words;
    const hn::Repartition<std::uint16_t, Floats> halves;
    const auto rounded = [&](Vector values) CANNPP_LAMBDA {
      const auto bits = hn::BitCast(words, values);
      const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
      return hn::BitCast(halves, hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), odd));
    };
    return hn::BitCast(Floats{}, hn::ConcatOdd(halves, rounded(high), rounded(low)));
  }
}

template <class T>
HWY_INLINE hn::Vec<Stored<T>> narrow(Vector values) {
  if constexpr (std::same_as<T, bfloat16> && !has_bfloat16_dot) {
    return hn::ResizeBitCast(Stored<T>{}, narrow_pair(values, values));
  } else if constexpr (sizeof(T) == 2) {
    return hn::BitCast(Stored<T>{}, hn::DemoteTo(HalfLanes<T>{}, values));
  } else {
    return values;
  }
}

/// The first `count` elements, and zeros after them. Reads nothing more.
template <class T>
HWY_INLINE Vector load(const T* from, std::size_t count) {
  return widen<T>(hn::LoadN(Stored<T>{}, reinterpret_cast<const hn::TFromD<Stored<T>>*>(from), count));
}

template <class T>
HWY_INLINE Vector load(const T* from) {
  return widen<T>(hn::LoadU(Stored<T>{}, reinterpret_cast<const hn::TFromD<Stored<T>>*>(from)));
}

template <class T>
HWY_INLINE void store(Vector values, T* to, std::size_t count) {
  hn::StoreN(narrow<T>(values), Stored<T>{}, reinterpret_cast<hn::TFromD<Stored<T>>*>(to), count);
}

template <class T>
HWY_INLINE void store(Vector values, T* to) {
  hn::StoreU(narrow<T>(values), Stored<T>{}, reinterpret_cast<hn::TFromD<Stored<T>>*>(to));
}

/// Only x86 has such a store for every vector, and there the oldest instruction set lacks it for half ones.
template <class T>
inline constexpr bool can_bypass_cache = HWY_ARCH_X86 && lanes * sizeof(T) >= 16;

/// Writes past the caches, which saves reading the line first. `to` is aligned; `hwy::FlushStream` must
/// follow.
template <class T>
HWY_INLINE void store_past_cache(Vector values, T* to) {
  if constexpr (can_bypass_cache<T>) {
    hn::Stream(narrow<T>(values), Stored<T>{}, reinterpret_cast<hn::TFromD<Stored<T>>*>(to));
  } else {
    store(values, to);
  }
}

/// Stores consecutive vectors, or `count` elements of one.
template <bool PastCache, std::size_t Vectors, class T>
HWY_INLINE void store_all(const Vector (&values)[Vectors], T* to, std::same_as<std::size_t> auto... count) {
  if constexpr (std::same_as<T, bfloat16> && Vectors % 2 == 0) {
    Vector pairs[Vectors / 2];
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Vectors / 2; ++k) pairs[k] = narrow_pair(values[2 * k], values[2 * k + 1]);
    store_all<PastCache>(pairs, reinterpret_cast<float*>(to));
  } else {
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Vectors; ++k)
      PastCache ? store_past_cache(values[k], to + k * lanes) : store(values[k], to + k * lanes, count...);
  }
}

inline constexpr std::size_t cache_line = 64;

/// The elements from `pointer` up to the next cache line.
template <class T>
HWY_INLINE std::size_t to_next_line(const T* pointer) {
  return (0 - reinterpret_cast<std::uintptr_t>(pointer)) % cache_line / sizeof(T);
}

/// For a prefetch, which may harmlessly lead outside the tensor, where pointer arithmetic may not go.
template <class T>
HWY_INLINE std::uintptr_t address_of(const T* base, std::size_t ahead) {
  return reinterpret_cast<std::uintptr_t>(base) + ahead * sizeof(T);
}

enum class Cache { second = 2, first = 3 };

template <Cache Into = Cache::first>
HWY_INLINE void prefetch(std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(Into));
}

template <std::size_t Vectors, class T>
HWY_INLINE void prefetch_vectors(std::uintptr_t address) {
  CANNPP_UNROLL
  for (std::size_t at = 0; at < Vectors * lanes * sizeof(T); at += cache_line) prefetch(address + at);
}

/// Keeps the steps of several independent vectors interleaved. GCC would put each one's steps together, and
/// a core's scheduler is too small to overlap such long chains by itself.
HWY_INLINE Vector in_order(Vector value) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(value.raw));
#else
  asm volatile("" : "+w"(value.raw));
#endif
  return value;
}

/// Hides where a pointer came from. GCC would work out each step of an unrolled walk beforehand, and keep
/// them all on the stack.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

/// One step of Kahan's sum, per lane, whose error does not grow with the number of terms.
HWY_INLINE void add_compensated(Vector term, Vector& total, Vector& lost) {
  const Vector corrected = hn::Sub(term, lost);
  const Vector sum = hn::Add(total, corrected);
  lost = hn::Sub(hn::Sub(sum, total), corrected);
  total = sum;
}

enum class Reduction { max, sum };

/// Reduces `Count` vectors to one, lane by lane.
template <Reduction Kind, std::size_t Count>
HWY_INLINE Vector combine(const Vector* vectors) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    const Vector low = combine<Kind, Count / 2>(vectors);
    const Vector high = combine<Kind, Count / 2>(vectors + Count / 2);
    return Kind == Reduction::max ? hn::Max(low, high) : hn::Add(low, high);
  }
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
