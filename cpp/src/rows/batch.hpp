// A batch of the caller's rows, sorted into dense and sparse columns.
#pragma once

#include <optional>
#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/errors.hpp"
#include "kernels/kernels.hpp"

namespace gramian::detail {

/// The dense columns are numbered as a block holds them: the ones, those of x, those of y. The
/// sparse ones are numbered from 0. A *place* is a column's number in [1, X, Y].
class Batch {
 public:
  struct DensePart {
    const View* view;
    Index column;
  };
  /// Dense parts [first, last) that are single contiguous columns of one type, as in a data frame.
  struct Stretch {
    Index first;
    Index last;
  };
  struct SparsePart {
    const Part* part;
    Index column;
  };

  /// Borrows its arguments. `y` is null for rows that are only to be predicted.
  Batch(const Columns& x, const Columns* y, const std::optional<View>& weights, Missing missing);

  /// The error for the value at `row` and `place`. Place 0 stands for the weights.
  [[nodiscard]] BadValue bad_value(Fault fault, Index row, Index place) const;

  [[nodiscard]] Index dense_cols() const { return static_cast<Index>(dense_places.size()); }
  [[nodiscard]] Index sparse_cols() const { return static_cast<Index>(sparse_places.size()); }

  Index rows;
  Index features;
  Index targets;
  const View* weights;
  Missing missing;
  bool whole = false;  ///< As in AddOptions.
  std::vector<DensePart> dense;
  std::vector<SparsePart> sparse;
  /// These can be packed in one call each. `starts` then has each dense part's data.
  std::vector<Stretch> stretches;
  std::vector<const char*> starts;
  std::vector<Index> dense_places;
  std::vector<Index> sparse_places;
  /// The memory that a block's rows take up, for fetching ahead. Small batches have none.
  std::vector<Lookahead::Run> runs;

 private:
  void take(const Columns& columns, Index place);
  void list_runs(const View& view);
  void list_stretches();
};

/// `rows` rows from `first`.
View slice(View view, Index first, Index rows);
Sparse slice(Sparse matrix, Index first, Index rows);
Columns slice(const Columns& columns, Index first, Index rows);

Index bytes_of(Dtype dtype);

/// Whether a view is plain float32 or float64 that kernels can read in place, and along what.
enum class Layout : std::uint8_t { rows, columns, other };
Layout layout_of(const View& view);

/// The error for the value at `row` and `place` in [weights, X, Y].
BadValue bad_value_at(Fault fault, Index row, Index place, Index features);

/// `rows` values of a one-column view as doubles, with NaN where they are masked. `out` needs room
/// for a block's padding.
void read_column(const View& view, Index first, Index rows, double* out);

inline bool is_masked(const View& view) {
  return view.mask.data != nullptr || view.validity.bits != nullptr;
}

/// Writes NaN over the cells of a packed block that `view` marks as missing.
void apply_masks(const View& view, Index first, Index rows, double* block);

}  // namespace gramian::detail
