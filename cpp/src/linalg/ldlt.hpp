// LDLT in double-double and in column order, which applies the rank rule as it goes.
#pragma once

#include <vector>

#include "buffer.hpp"
#include "linalg/gram.hpp"

namespace gramian::detail {

/// A = L D L', with L unit lower triangular. An aliased column has no pivot and a zero column in L,
/// so solving gives it 0 and treats the others as if it were not there.
class Ldlt {
 public:
  /// Factors the leading `size` columns of a packed matrix, with `ridge` added to their diagonal.
  /// `resolution` is that of rank_rule.hpp; where it is infinite, the column is always aliased.
  Ldlt(ConstSpan matrix, Index size, double ridge, const std::vector<double>& resolution,
       const Execution& execution);

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] const std::vector<Index>& aliased() const { return aliased_; }
  [[nodiscard]] std::vector<Index> kept() const;
  [[nodiscard]] bool keeps(Index j) const { return inverse_pivots_.high[j] != 0; }
  /// The length of column j's residual on the kept columns before it, and that residual's
  /// tolerance.
  [[nodiscard]] double residual_length(Index j) const { return lengths_[j]; }
  [[nodiscard]] double tolerance(Index j, const std::vector<double>& resolution) const;
  /// 1 / D_j, or 0 for an aliased column.
  [[nodiscard]] DD inverse_pivot(Index j) const { return inverse_pivots_[j]; }

  /// x = inv(A) x.
  void solve(DDVector& x) const;
  /// x = inv(L) x.
  void substitute_forward(DDVector& x) const;
  /// Row j of inv(L), j + 1 entries: the combination v that gives column j's residual on the kept
  /// columns before it. For an aliased column it is a null vector.
  [[nodiscard]] DDVector residual(Index j) const;

 private:
  [[nodiscard]] Span row(Index i) const {
    return {high_.data() + i * size_, low_.data() + i * size_};
  }
  [[nodiscard]] ConstSpan known_row(Index i) const { return {row(i).high, row(i).low}; }
  void substitute_back(DDVector& x) const;

  Index size_;
  Buffer high_;
  Buffer low_;
  DDVector inverse_pivots_;
  std::vector<double> lengths_;
  std::vector<Index> aliased_;
};

}  // namespace gramian::detail
