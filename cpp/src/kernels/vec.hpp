// The widest vector of doubles that this instruction set has, on Eigen's packet operations.
// They are not part of Eigen's public interface, which has no fused multiply-add, lane mask or
// transpose in registers. So this file alone names them.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <cstring>

#include "kernels/kernels.hpp"

// Unrolling and inlining code that a sanitizer has instrumented only slows the build.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define GRAMIAN_SANITIZED
#define GRAMIAN_UNROLL
#elif defined(__GNUC__) && !defined(__clang__)
#define GRAMIAN_UNROLL _Pragma("GCC unroll 32")
#elif defined(__clang__)
#define GRAMIAN_UNROLL _Pragma("clang loop unroll(full)")
#else
#define GRAMIAN_UNROLL
#endif

// Inlines all that a function calls, so that the vectors which its lambdas share stay in registers.
#if defined(__GNUC__) && !defined(GRAMIAN_SANITIZED)
#define GRAMIAN_FLATTEN __attribute__((flatten))
#else
#define GRAMIAN_FLATTEN
#endif

namespace gramian::detail {
inline namespace GRAMIAN_ISA {

namespace packet = Eigen::internal;
using Packet = packet::packet_traits<double>::type;

inline constexpr Index lanes = packet::unpacket_traits<Packet>::size;
/// Tiles are sized to fill the vector registers.
inline constexpr bool many_registers = lanes == 8 || EIGEN_ARCH_ARM64;
inline constexpr Index panel_width = lanes < 4 ? 4 : lanes;
inline constexpr Index panel_vectors = panel_width / lanes;
inline constexpr Index panel_stride = panel_width * column_stride;

struct Vec {
  Packet v;
  Vec() = default;
  GRAMIAN_INLINE explicit Vec(double x) : v(packet::pset1<Packet>(x)) {}
  GRAMIAN_INLINE explicit Vec(Packet x) : v(x) {}
};

GRAMIAN_INLINE Vec load(const double* p) { return Vec(packet::ploadu<Packet>(p)); }
GRAMIAN_INLINE void store(double* p, Vec x) { packet::pstoreu(p, x.v); }
GRAMIAN_INLINE Vec operator+(Vec a, Vec b) { return Vec(packet::padd(a.v, b.v)); }
GRAMIAN_INLINE Vec operator-(Vec a, Vec b) { return Vec(packet::psub(a.v, b.v)); }
GRAMIAN_INLINE Vec operator*(Vec a, Vec b) { return Vec(packet::pmul(a.v, b.v)); }
GRAMIAN_INLINE Vec operator/(Vec a, Vec b) { return Vec(packet::pdiv(a.v, b.v)); }
GRAMIAN_INLINE Vec operator-(Vec a) { return Vec(packet::pnegate(a.v)); }
GRAMIAN_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return Vec(packet::pmadd(a.v, b.v, c.v)); }
GRAMIAN_INLINE Vec magnitude(Vec a) { return Vec(packet::pabs(a.v)); }
GRAMIAN_INLINE Vec square_root(Vec a) { return Vec(packet::psqrt(a.v)); }
GRAMIAN_INLINE Vec lesser(Vec a, Vec b) { return Vec(packet::pmin(a.v, b.v)); }
GRAMIAN_INLINE Vec greater(Vec a, Vec b) { return Vec(packet::pmax(a.v, b.v)); }
/// The magnitude rounded down to a power of two: 0 for a subnormal, and infinity for NaN.
GRAMIAN_INLINE Vec power_below(Vec a) { return Vec(packet::pand(a.v, Vec(HUGE_VAL).v)); }
/// As std::frexp.
GRAMIAN_INLINE Vec mantissa(Vec a, Vec& exponent) { return Vec(packet::pfrexp(a.v, exponent.v)); }
/// Halves the vector until two lanes are left. Eigen's own adds within lanes, which is slow on Zen.
template <class Part>
GRAMIAN_INLINE double total_of(Part x) {
  if constexpr (sizeof x > 2 * sizeof(double)) {
    typename packet::unpacket_traits<Part>::half halves[2];
    std::memcpy(halves, &x, sizeof x);
    return total_of(packet::padd(halves[0], halves[1]));
  } else {
    return packet::predux(x);
  }
}
GRAMIAN_INLINE double total(Vec a) { return total_of(a.v); }
GRAMIAN_INLINE double product_of_lanes(Vec a) { return packet::predux_mul(a.v); }
GRAMIAN_INLINE double least_lane(Vec a) { return packet::predux_min(a.v); }

/// Makes the compiler have `x` in a register here. Left alone, it loads a tile's operands again for
/// each use, or delays products until the registers run out. Eigen's own barrier allows memory.
GRAMIAN_INLINE Vec in_register(Vec x) {
#if defined(__GNUC__) && defined(EIGEN_VECTORIZE_AVX)
  asm("" : "+v"(x.v));
#endif
  return x;
}

/// Calls action(0), ..., action(Count - 1). GRAMIAN_UNROLL will not do where Count may be 1: GCC
/// then unrolls the loop around it instead.
template <Index Count, class Action>
GRAMIAN_INLINE void unrolled(Action action) {
#ifdef GRAMIAN_SANITIZED
  for (Index k = 0; k < Count; ++k) action(k);
#else
  if constexpr (Count > 1) unrolled<Count - 1>(action);
  action(Count - 1);
#endif
}

/// One truth value a lane. Comparisons with NaN are false.
struct Truth {
  Packet v;
};
GRAMIAN_INLINE Truth operator<(Vec a, Vec b) { return {packet::pcmp_lt(a.v, b.v)}; }
GRAMIAN_INLINE Truth operator==(Vec a, Vec b) { return {packet::pcmp_eq(a.v, b.v)}; }
GRAMIAN_INLINE Truth operator&(Truth a, Truth b) { return {packet::pand(a.v, b.v)}; }
GRAMIAN_INLINE Truth operator|(Truth a, Truth b) { return {packet::por(a.v, b.v)}; }
GRAMIAN_INLINE Vec choose(Truth which, Vec yes, Vec no) {
  return Vec(packet::pselect(which.v, yes.v, no.v));
}
/// 0 in the other lanes.
GRAMIAN_INLINE Vec only_if(Truth which, Vec x) { return Vec(packet::pand(which.v, x.v)); }

/// True in lanes [first, last).
GRAMIAN_INLINE Truth lanes_between(Index first, Index last) {
  const Vec lane(packet::plset<Packet>(0.0));
  return (Vec(static_cast<double>(first - 1)) < lane) & (lane < Vec(static_cast<double>(last)));
}

/// Transposes the square whose rows are `v`.
GRAMIAN_INLINE void transpose_square(Vec (&v)[lanes]) {
  packet::PacketBlock<Packet, lanes> square;
  GRAMIAN_UNROLL for (Index i = 0; i < lanes; ++i) square.packet[i] = v[i].v;
  packet::ptranspose(square);
  GRAMIAN_UNROLL for (Index i = 0; i < lanes; ++i) v[i] = Vec(square.packet[i]);
}

GRAMIAN_INLINE Twofold<Vec> load(ConstSpan s, Index i) {
  return {load(s.high + i), load(s.low + i)};
}
GRAMIAN_INLINE Twofold<Vec> load(Span s, Index i) { return {load(s.high + i), load(s.low + i)}; }
GRAMIAN_INLINE void store(Span s, Index i, Twofold<Vec> x) {
  store(s.high + i, x.high);
  store(s.low + i, x.low);
}
GRAMIAN_INLINE DD get(ConstSpan s, Index i) { return {s.high[i], s.low[i]}; }
GRAMIAN_INLINE DD get(Span s, Index i) { return {s.high[i], s.low[i]}; }
GRAMIAN_INLINE void put(Span s, Index i, DD x) {
  s.high[i] = x.high;
  s.low[i] = x.low;
}

GRAMIAN_INLINE Index lesser(Index a, Index b) { return a < b ? a : b; }
GRAMIAN_INLINE Index padded(Index rows) { return (rows + max_lanes - 1) & -max_lanes; }
GRAMIAN_INLINE Index triangle(Index rows) { return rows * (rows + 1) / 2; }

/// Adds a * b to `sum`, and returns what the rounding lost. `sum` must start above three times any
/// partial sum, so that it stays within a factor of two of itself and each step's difference is
/// exact.
GRAMIAN_INLINE Vec add_rounded(Vec a, Vec b, Vec& sum) {
  const Vec before = sum;
#if GRAMIAN_HAS_FMA
  sum = mul_add(a, b, before);
  return mul_add(a, b, before - sum);
#else
  const Twofold<Vec> product = exact_product(a, b);
  sum = before + product.high;
  return ((before - sum) + product.high) + product.low;
#endif
}
/// Adds a * b to sum + error without loss, likewise.
GRAMIAN_INLINE void add_product(Vec a, Vec b, Vec& sum, Vec& error) {
  error = error + add_rounded(a, b, sum);
}
/// That start, over the bound of the partial sums; a little over 3, since the bound is rounded.
inline constexpr double headroom = 3.0625;

GRAMIAN_INLINE void prefetch(const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#else
  packet::prefetch(static_cast<const double*>(address));
#endif
}

/// Keeps a Lookahead's position in registers for the length of a loop.
class Fetcher {
 public:
  GRAMIAN_INLINE explicit Fetcher(Lookahead& ahead)
      : ahead_(ahead), at_(ahead.at), end_(ahead.end), pace_(ahead.pace) {}
  Fetcher(const Fetcher&) = delete;
  Fetcher& operator=(const Fetcher&) = delete;
  GRAMIAN_INLINE ~Fetcher() {
    ahead_.at = at_;
    ahead_.end = end_;
    ahead_.steps += steps_;
  }

  template <int Steps = 1>
  GRAMIAN_INLINE void step() {
    steps_ += Steps;
    if (!pending()) return;
    GRAMIAN_UNROLL for (int i = 0; i < 2 * Steps; ++i, at_ += pace_) prefetch(at_);
  }

  /// Several steps at once, in whole cache lines: less even, but fewer instructions.
  GRAMIAN_INLINE void leap(Index steps) {
    steps_ += steps;
    if (!pending()) return;
    for (const char* end = at_ + 2 * steps * pace_; at_ < end; at_ += cache_line) prefetch(at_);
  }

 private:
  /// Moves to the next run if this one is done, and tells whether anything is left to fetch.
  GRAMIAN_INLINE bool pending() {
    if (at_ < end_) return true;
    if (ahead_.next == ahead_.last) return false;
    const Lookahead::Run run = *ahead_.next++;
    // A line that the run starts inside has come with the block before.
    at_ = run.start + ahead_.first_row * run.row_stride + (cache_line - 1);
    end_ = at_ + ahead_.rows * run.row_stride;
    return true;
  }

  Lookahead& ahead_;
  const char* at_;
  const char* end_;
  Index pace_;
  Index steps_ = 0;
};

// Each source file fills in its own part of the table.
void define_pack(Kernels& table);
void define_panels(Kernels& table);
void define_linear(Kernels& table);
void define_rows(Kernels& table);
void define_dot_tiles(Kernels& table);
void define_panel_tiles(Kernels& table);
void define_exact_tiles(Kernels& table);
void define_scatter(Kernels& table);
void define_moments(Kernels& table);
void define_lane_solver(Kernels& table);
void define_effects(Kernels& table);
void define_products(Kernels& table);
void define_algebra(Kernels& table);
void define_triangles(Kernels& table);

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
