// A design read by its columns, for work whose Gram matrix is that of the rows.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "linalg/gram.hpp"
#include "rows/batch.hpp"

namespace gramian::detail {

View some_columns(View view, Index first, Index count);
/// It must have no validity bits.
View transpose(View view);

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

/// Line k of a sparse matrix has entries `starts[k]` up to `starts[k + 1]`, by rising place.
struct SparseLines {
  /// Calls action(k, place, value) for each entry.
  template <class Action>
  void for_each(Action action) const {
    for (Index k = 0; k + 1 < static_cast<Index>(starts.size()); ++k) {
      for (Index e = starts[k], last = starts[k + 1]; e < last; ++e)
        action(k, Index{places[e]}, values[e]);
    }
  }

  std::vector<Index> starts;
  std::vector<std::int32_t> places;
  std::vector<double> values;
};

/// Chosen rows of a design. Dense features, and sparse ones that are nearly so, are read in blocks
/// with a column for each row of the design. The other features are copied.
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

  /// `by_rows` turned, which is done once it is needed.
  [[nodiscard]] const SparseLines& by_features() const;

  /// The number in x of each dense feature.
  std::vector<Index> dense;
  /// The entries of the other features, and how many each has. Both are empty if x has no sparse
  /// part.
  SparseLines by_rows;
  std::vector<std::int32_t> counts;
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
  mutable std::once_flag turned_;
  mutable SparseLines by_features_;
};

/// The first `count` features of x, or those before its first sparse part if they are fewer.
Columns leading_features(const Columns& x, Index count);

}  // namespace gramian::detail
