// Products with sparse and categorical columns, in double-double. Time follows the non-zeros.
#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// With `Counts`, every value and weight is 1: products are not needed.
template <bool Counts>
void scatter_rows(const Entries& entries, const double* panels, Index rows, Index cols,
                  const double* shift, const double* weights, DD* square, Span cross) {
  for (Index i = 0; i < rows; ++i) {
    if (panels[i * panel_width] == 0) continue;  // Column 0 marks the rows that are kept.
    const Index first = entries.starts[i];
    for (Index e = first; e < entries.starts[i + 1]; ++e) {
      const Index j = entries.columns[e];
      const DD factor =
          Counts ? DD{1, 0} : exact_product(entries.values[e], weights ? weights[i] : 1.0);
      DD* row = square + triangle(j);
      for (Index f = first; f <= e; ++f) {
        DD& sum = row[entries.columns[f]];
        if constexpr (Counts) {
          sum = sum + 1.0;
        } else {
          const DD product = exact_product(factor.high, entries.values[f]);
          sum = sum + DD{product.high, mul_add(factor.low, entries.values[f], product.low)};
        }
      }
      for (Index c = 0; c < cols; c += lanes) {
        const double* at = panels + c / panel_width * panel_stride + i * panel_width;
        Twofold<Vec> x = exact_sum(load(at + c % panel_width), -load(shift + c));
        if constexpr (!Counts) x = term(x, Twofold<Vec>{Vec(factor.high), Vec(factor.low)});
        store(cross, j * cols + c, load(cross, j * cols + c) + x);
      }
    }
  }
}

void scatter(const Entries& entries, const double* panels, Index rows, Index cols,
             const double* shift, const double* weights, DD* square, Span cross) {
  const auto rows_of = entries.all_ones && !weights ? scatter_rows<true> : scatter_rows<false>;
  rows_of(entries, panels, rows, cols, shift, weights, square, cross);
}

}  // namespace

void define_scatter(Kernels& table) { table.scatter = scatter; }

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
