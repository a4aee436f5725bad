// A blocked LDLT in double, with the root of D folded into L. Its updates are Gram products, so
// they run on the same tiles as a pass over the rows.
#pragma once

#include <vector>

#include "buffer.hpp"
#include "gramian/execution.hpp"
#include "parallel.hpp"

namespace gramian::detail {

class Cholesky {
 public:
  /// Factors the matrix of unit diagonal whose entry (i, j <= i) is entry(i, j), in column order.
  /// A column whose pivot is below `least_pivot` is skipped, as if it were not there.
  template <class Entry>
  Cholesky(Index size, Entry entry, double least_pivot, const Execution& execution)
      : Cholesky(size) {
    const double cycles = 4 * static_cast<double>(size * size);
    const Index bands = (size + depth - 1) / depth;
    parallel_for(bands, threads_for(execution, bands, cycles), execution, [&](Index band, int) {
      for (Index i = band * depth; i < (band + 1) * depth && i < padded_; ++i) {
        double* row = lower_.data() + i * stride_;
        const Index known = i < size ? i + 1 : 0;
        for (Index j = 0; j < known; ++j) row[j] = -entry(i, j);
        for (Index j = known; j < round_up(i + 1, panel); ++j) row[j] = 0;
      }
    });
    factor(least_pivot, execution);
  }

  /// Becomes the factor of what column 0 leaves of the `scale.size()` columns after it, each
  /// multiplied by its entry of `scale`.
  void drop_first(const std::vector<double>& scale);

  [[nodiscard]] bool skipped(Index j) const { return inverse_[j] == 0; }
  [[nodiscard]] bool skipped_any() const;
  /// Row i of L, up to the diagonal. A skipped column has its row too.
  [[nodiscard]] const double* row(Index i) const { return lower_.data() + i * stride_; }

  /// Column j's coefficients on the kept ones among the first `count` <= j columns.
  [[nodiscard]] std::vector<double> regress(Index j, Index count) const;
  void solve(double* x) const;
  /// An estimate of 1 / the least eigenvalue of the kept columns.
  [[nodiscard]] double inverse_norm() const;
  /// An estimate, from below, of the longest row in the inverse of the first `count` columns'
  /// matrix: its largest eigenvalue times the largest entry of that eigenvector.
  [[nodiscard]] double longest_inverse_row(Index count) const;

 private:
  /// Columns factored between updates. More would speed the updates and slow the rest.
  static constexpr Index depth = 64;
  static constexpr Index panel = 8;

  explicit Cholesky(Index size);
  void factor(double least_pivot, const Execution& execution);

  Index size_;
  Index padded_;
  Index stride_;
  Buffer lower_;  ///< Holds minus the matrix where it is not yet factored, since tiles only add.
  std::vector<double> inverse_;
};

}  // namespace gramian::detail
