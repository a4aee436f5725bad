// Merging moments, one problem to a lane. With weights u and v and means that differ by d, the
// Gram matrices add up and gain u v / (u + v) d d'.
#include "kernels/transpose.hpp"
#include "kernels/wide.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// Lesser weights have no reciprocal to work with, and count for nothing in a fit that is in range.
constexpr double negligible_weight = 1e-280;

/// to = a + the moments whose weight is `weight`, whose means are mean(j) and whose Gram entries
/// plus_gram(entry, offset) adds.
template <class Mean, class PlusGram>
GRAMIAN_INLINE void merge(double* to, const double* a, Wide weight, MomentShape shape, double* work,
                          Mean mean, PlusGram plus_gram) {
  const Index size = shape.size;
  const Wide own = wide_at(a, moment::weight);
  const Wide sum = own + weight;
  // Stepping from the heavier mean keeps it exact beside no rows, or rows of negligible weight.
  const Truth lighter = own.high < weight.high;
  const Wide share =
      choose(lighter, own, weight) * reciprocal(Vec(negligible_weight) < sum.high, sum);
  const Wide gain = choose(lighter, weight, own) * share;
  set_at(to, moment::weight, sum);
  for (Index i = 0; i < size; ++i) {
    const Wide first = wide_at(a, moment::mean(i));
    const Wide second = mean(i);
    const Wide heavy = choose(lighter, second, first);
    const Wide step = choose(lighter, first, second) - heavy;
    set_at(to, moment::mean(i), heavy + term(share, step));
    set_at(work, 2 * i, step);
    set_at(work, 2 * (size + i), gain * step);
  }
  Index at = moment::mean(size);
  for (Index i = 0; i < size; ++i) {
    const Wide scaled = wide_at(work, 2 * (size + i));
    const auto add = [&](Index j) {
      set_at(to, at, plus_gram(wide_at(a, at), at) + term(scaled, wide_at(work, 2 * j)));
      at += 2;
    };
    for (Index j = 0; j < lesser(i, shape.features); ++j) add(j);
    add(i);
  }
}

void add_row(double* to, const double* from, const double* row, MomentShape shape, double* work) {
  const Vec weight = load(row);
  const Truth present = Vec(0.0) < weight;
  const Truth counted = present | (weight == Vec(forgotten_weight));
  set_at(to, moment::rows, vector_at(from, moment::rows) + only_if(counted, Vec(1.0)));
  set_at(to, moment::dropped,
         vector_at(from, moment::dropped) + only_if(weight == Vec(dropped_weight), Vec(1.0)));
  merge(
      to, from, widen(only_if(present, weight)), shape, work,
      [&](Index j) { return widen(only_if(present, vector_at(row, 1 + j))); },
      [](Wide entry, Index) { return entry; });
}

void add_to_slots(double* const* slots, double* const* coming, const double* block,
                  MomentShape shape, double* work) {
  const Index size = shape.size;
  const Index length = padded(moment::vectors(shape));
  double* row = work + length * lanes;
  for (Index j = 0; j <= size; ++j) set_at(row, j, load(block + j * column_stride));
  Vec square[lanes];
  for (Index at = 0; at < length; at += lanes) {
    GRAMIAN_UNROLL for (Index k = 0; k < lanes; ++k) {
      square[k] = load(slots[k] + at);
      prefetch(coming[k] + at);
    }
    transpose(square);
    GRAMIAN_UNROLL for (Index k = 0; k < lanes; ++k) set_at(work, at + k, square[k]);
  }
  add_row(work, work, row, shape, row + (1 + size) * lanes);
  for (Index at = 0; at < length; at += lanes) {
    GRAMIAN_UNROLL for (Index k = 0; k < lanes; ++k) square[k] = vector_at(work, at + k);
    transpose(square);
    GRAMIAN_UNROLL for (Index k = 0; k < lanes; ++k) store(slots[k] + at, square[k]);
  }
}

void merge_moments(double* to, const double* a, const double* b, MomentShape shape, double* work) {
  set_at(to, moment::rows, vector_at(a, moment::rows) + vector_at(b, moment::rows));
  set_at(to, moment::dropped, vector_at(a, moment::dropped) + vector_at(b, moment::dropped));
  merge(
      to, a, wide_at(b, moment::weight), shape, work,
      [&](Index j) { return wide_at(b, moment::mean(j)); },
      [&](Wide entry, Index at) { return entry + wide_at(b, at); });
}

void scale_moments(double* to, const double* from, const double* factors, Index size,
                   Index length) {
  const Vec factor = load(factors);
  const Truth kept = Vec(0.0) < factor;  // Zero times an overflow would be NaN.
  const auto scale = [&](Index at) {
    set_at(to, at, choose(kept, wide_at(from, at) * factor, widen(Vec(0.0))));
  };
  set_at(to, moment::rows, vector_at(from, moment::rows));
  set_at(to, moment::dropped, vector_at(from, moment::dropped));
  scale(moment::weight);
  Index at = moment::mean(0);
  for (; at < moment::mean(size); ++at) set_at(to, at, only_if(kept, vector_at(from, at)));
  for (; at < length; at += 2) scale(at);
}

}  // namespace

void define_moments(Kernels& table) {
  table.add_row = add_row;
  table.add_to_slots = add_to_slots;
  table.merge_moments = merge_moments;
  table.scale_moments = scale_moments;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
