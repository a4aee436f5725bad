// A design read by its columns, for work whose Gram matrix is that of the rows.
#pragma once

#include <cstdint>
#include <vector>

#include "linalg/gram.hpp"
#include "rows/batch.hpp"

namespace gramian::detail {

/// The rows that a fit uses: neither dropped nor of weight 0.
struct PresentRows {
  /// Throws the earliest row's BadValue. With `trust_x`, x is not read unless something else is
  /// bad.
  PresentRows(const Columns& x, const Columns& y, const AddOptions& options, bool trust_x);

  std::vector<Index> numbers;
  std::vector<double> weights;
  std::int64_t dropped = 0;
};

/// Some of a column's values, with their places among the chosen rows. The others are 0.
struct ColumnValues {
  std::vector<Index> rows;
  DDVector values;
};

/// Chosen rows of a design. Dense features, and sparse ones that are nearly so, are read in blocks
/// with a column for each row of the design. The other features are copied by column.
class Transposed {
 public:
  /// Borrows the values of x.
  Transposed(const Columns& x, std::vector<Index> chosen);
  Transposed(const Transposed&) = delete;  // Its views point at its own copies.
  Transposed& operator=(const Transposed&) = delete;

  [[nodiscard]] Index rows() const { return static_cast<Index>(chosen_.size()); }
  [[nodiscard]] Index dense_count() const { return static_cast<Index>(dense.size()); }
  [[nodiscard]] Index block_size() const;

  /// Writes dense features [first, first + count), at most `block_rows`, to a padded block.
  void read(Index first, Index count, double* block) const;
  /// Adds to such a block what reading rounded off integers beyond 2^53. `sizes` has a typical
  /// value of each of its features.
  void add_remainders(Index first, Index count, const double* sizes, double* block) const;
  /// A feature less `shift`, exactly. The shift of a sparse one must be 0.
  void read_feature(Index feature, double shift, ColumnValues& out) const;

  /// The number in x of each dense feature.
  std::vector<Index> dense;
  /// Any other feature j has entries `starts[j]` up to `starts[j + 1]`, by rising row. `starts` is
  /// empty if x has no sparse part.
  std::vector<Index> starts;
  std::vector<std::int32_t> entry_rows;
  std::vector<std::int32_t> entry_features;  ///< A loop over all entries need not branch.
  std::vector<double> entry_values;
  bool flawed =
      false;  ///< Whether a sparse part has values that are not finite. They are left out.

 private:
  /// Dense features from number `first` on.
  struct Run {
    View view;
    Index first;
  };

  void copy_sparse(const Batch& batch);
  void add_run(const View& view);
  /// Calls action(view, k) for the pieces of the runs that hold these features, from the k-th on.
  template <class Action>
  void for_pieces(Index first, Index count, Action action) const;

  std::vector<Index> chosen_;
  std::vector<Run> runs_;
  std::vector<Index> dense_place_;  ///< For each feature of x, or -1.
  std::vector<double> filled_;      ///< The sparse features that count as dense.
  bool long_integers_ = false;
};

/// The first `count` features of x, or those before its first sparse part if they are fewer.
Columns leading_features(const Columns& x, Index count);

}  // namespace gramian::detail
