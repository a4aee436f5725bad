// Each row's score by itself, for covariances that pair one row with another.
#pragma once

#include <vector>

#include "inference/second_pass.hpp"

namespace gramian::detail {

/// A score is w e / sigma times the row of [1, X] - shift. Where the bread would cancel digits of
/// that, the row of Q takes its place. The fit alone decides, so all batches agree.
bool scores_in_basis(const Equations& fit);

/// The length of one target's score.
Index score_size(const Equations& fit);

class ScoreReader {
 public:
  /// One thread's block. Entry j of row i's score for target t is factors[t][i] * columns[j][i].
  struct Rows {
    Block block;
    Buffer expanded;  ///< The sparse columns, made dense.
    std::vector<const double*> columns = {};
    std::vector<const double*> factors = {};
  };

  /// Borrows its arguments.
  ScoreReader(const Equations& fit, const Batch& batch, const Execution& execution);

  [[nodiscard]] Rows rows() const;
  [[nodiscard]] double cycles_per_row() const;
  /// Adds the rows to `tally`, unless that is null. An absent row's factors are 0.
  void read(Rows& rows, Index first, Index count, Tally* tally) const;

 private:
  const Equations& fit_;
  const Batch& batch_;
  SecondPass pass_;
  std::vector<Index> basis_columns_;
};

}  // namespace gramian::detail
