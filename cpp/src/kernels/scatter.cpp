// Products with sparse and categorical columns, in double-double. Time follows the non-zeros.
#include <cstring>

#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// Products on their way to a packed triangle. Making them a vector at a time and adding them in
/// one long loop leaves no branch to guess wrong, so that many cache misses are in flight at once.
class Queue {
 public:
  explicit Queue(DD* square) : square_(square) {}

  /// Adds `factor` times `count` values to their `columns` of Gram row `row`. It reads past both.
  GRAMIAN_INLINE void push(Index row, DD factor, const std::int32_t* columns, const double* values,
                           Index count) {
    const auto start = static_cast<std::int32_t>(triangle(row));
    Index size = size_;
    for (Index k = 0; k < count; k += stride) {
      unrolled<stride / lanes>([&](Index v) {
        const Vec value = load(values + k + v * lanes);
        const Twofold<Vec> product = exact_product(Vec(factor.high), value);
        store(high_ + size + v * lanes, product.high);
        store(low_ + size + v * lanes, mul_add(Vec(factor.low), value, product.low));
      });
      std::int32_t places[stride];
      for (Index v = 0; v < stride; ++v) places[v] = start + columns[k + v];
      std::memcpy(place_ + size, places, sizeof places);
      size += lesser(stride, count - k);
      if (size >= room) {
        size_ = size;
        flush();
        size = 0;
      }
    }
    size_ = size;
  }

  /// This is `sum = sum + product`, but the multipliers do about half of its additions.
  void flush() {
    const volatile double opaque = 1;
    const double one = opaque;
    const Index size = size_;
    DD* const square = square_;
    for (Index k = 0; k < ahead; ++k) place_[size + k] = 0;
    for (Index k = 0; k < size; ++k) {
      prefetch(square + place_[k + ahead]);
      DD& sum = square[place_[k]];
      const double high = sum.high + high_[k];
      const double part = mul_add(-one, sum.high, high);
      const double error = (sum.high - mul_add(-one, part, high)) + mul_add(-one, part, high_[k]);
      const double low = error + mul_add(one, sum.low, low_[k]);
      const double total = high + low;
      sum = {total, low - mul_add(-one, high, total)};
    }
    size_ = 0;
  }

 private:
  static constexpr Index stride = max_lanes;
  static constexpr Index room = 1024;
  static constexpr Index ahead = 32;

  DD* square_;
  Index size_ = 0;
  std::int32_t place_[room + stride + ahead];
  double high_[room + stride];
  double low_[room + stride];
};

/// With `Ones`, every value and weight is 1, and products are not needed. `Factors` is the number
/// of entries in every row, which lets the loops unroll, or 0 if it varies.
template <bool Ones, Index Factors = 0>
void scatter_rows(const Entries entries, const double* panels, Index rows, Index cols,
                  const double* shift, const double* weights, DD* square, Span cross) {
  Queue queue(square);
  const bool counts = Factors > 0 || (Ones && entries.always_ones);  // They add up exactly.
  for (Index i = 0; i < rows; ++i) {
    if (panels[i * panel_width] == 0) continue;  // Column 0 marks the rows that are kept.
    const Index first = Factors > 0 ? i * Factors : entries.starts[i];
    const Index last = Factors > 0 ? first + Factors : entries.starts[i + 1];
    const auto factor = [&](Index e) {
      return Ones ? DD{1, 0} : exact_product(entries.values[e], weights ? weights[i] : 1.0);
    };
    for (Index e = first; e < last; ++e) {
      const Index j = entries.columns[e];
      DD* row = square + triangle(j);
      if (counts) {
        for (Index f = first; f <= e; ++f) row[entries.columns[f]].high += 1;
      } else {
        queue.push(j, factor(e), entries.columns + first, entries.values + first, e + 1 - first);
      }
    }
    for (Index c = 0; c < cols; c += lanes) {
      const double* at = panels + c / panel_width * panel_stride + i * panel_width;
      const Twofold<Vec> x = exact_sum(load(at + c % panel_width), -load(shift + c));
      for (Index e = first; e < last; ++e) {
        const Index k = entries.columns[e] * cols + c;
        const DD times = factor(e);
        const Twofold<Vec> product =
            Ones ? x : term(x, Twofold<Vec>{Vec(times.high), Vec(times.low)});
        store(cross, k, load(cross, k) + product);
      }
    }
  }
  queue.flush();
}

Index take_indices(const double* indices, Index count, Index cols, std::int32_t* columns) {
  const auto end = static_cast<double>(cols);
  Index inside = 0;
  for (Index k = 0; k < count; ++k)
    inside += static_cast<Index>(indices[k] >= 0) & static_cast<Index>(indices[k] < end);
  if (inside < count) return -1;
  for (Index k = 0; k < count; ++k) columns[k] = static_cast<std::int32_t>(indices[k]);
  Index falls = 0;
  for (Index k = 1; k < count; ++k) falls += static_cast<Index>(indices[k] <= indices[k - 1]);
  return falls;
}

void scatter(const Entries& entries, const double* panels, Index rows, Index cols,
             const double* shift, const double* weights, DD* square, Span cross) {
  constexpr Index most = 3;
  static constexpr decltype(&scatter_rows<true>) of_ones[most + 1] = {
      scatter_rows<true>, scatter_rows<true, 1>, scatter_rows<true, 2>, scatter_rows<true, most>};
  const Index factors = entries.always_ones && entries.starts[1] <= most ? entries.starts[1] : 0;
  Index uneven = 0;
  for (Index i = 0; i < rows; ++i) uneven |= entries.starts[i + 1] - entries.starts[i] - factors;
  const auto rows_of =
      entries.all_ones && !weights ? of_ones[uneven == 0 ? factors : 0] : scatter_rows<false>;
  rows_of(entries, panels, rows, cols, shift, weights, square, cross);
}

}  // namespace

void define_scatter(Kernels& table) {
  table.take_indices = take_indices;
  table.scatter = scatter;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
