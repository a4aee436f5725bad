// LDLT in double-double of a set of columns that changes one at a time, at O(size^2) a change.
#pragma once

#include <vector>

#include "linalg/gram.hpp"

namespace gramian::detail {

class ChangingLdlt {
 public:
  /// Starts with no column of the packed matrix, which must outlive it, as must `resolution`.
  ChangingLdlt(ConstSpan matrix, double ridge, const std::vector<double>& resolution)
      : matrix_(matrix), ridge_(ridge), resolution_(&resolution) {}

  /// Judges later projections by another resolution.
  void judge_by(const std::vector<double>& resolution) { resolution_ = &resolution; }

  /// How a feature relates to the columns held.
  struct Projection {
    Index column;
    DDVector row;   ///< Its row of L.
    DDVector coef;  ///< Its coefficients on them.
    DD pivot;
    bool aliased;  ///< By the rank rule.
  };

  [[nodiscard]] Index size() const { return static_cast<Index>(columns_.size()); }
  /// The feature at a position.
  [[nodiscard]] Index column(Index position) const { return columns_[position].feature; }

  [[nodiscard]] Projection project(Index column) const;
  /// Needs a projection on the present columns that is not aliased.
  void append(const Projection& projection);
  void remove(Index position);
  /// x = inv(A) x, by position.
  void solve(DDVector& x) const;

 private:
  struct Column {
    Index feature;
    DD pivot;
    DD inverse_pivot;
    DDVector below;  ///< Of L's diagonal. Holding L by columns lets removal run on vectors.
  };

  void substitute_forward(DDVector& x) const;
  void substitute_back(DDVector& x) const;

  ConstSpan matrix_;
  double ridge_;
  const std::vector<double>* resolution_;
  std::vector<Column> columns_;
};

}  // namespace gramian::detail
