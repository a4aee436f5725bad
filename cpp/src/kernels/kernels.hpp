// The table of loops that is compiled once for each instruction set. Kernels hold no state,
// allocate nothing and throw nothing. They use no template from outside their own namespace: the
// linker keeps one copy of those, and it might be one that this CPU cannot run.
#pragma once

#include <cstdint>

#include "double_double.hpp"
#include "gramian/view.hpp"

namespace gramian::detail {

/// Rows are packed in column-major blocks of this many. More would spread each tile's overhead
/// further, but lengthen the chains of rounded additions and overflow the caches sooner.
inline constexpr Index block_rows = 256;
/// Doubles in the widest vector. A block is padded with zero rows to a multiple of it.
inline constexpr Index max_lanes = 8;
/// Doubles from one column of a block to the next: an odd number of cache lines, so that columns
/// spread over all cache sets.
inline constexpr Index column_stride = block_rows + max_lanes;

inline constexpr Index cache_line = 64;

/// The input of the next block, which kernels fetch a few lines at a time while they compute.
struct Lookahead {
  struct Run {
    const char* start;  ///< Of row 0.
    Index row_stride;
  };
  const Run* next;
  const Run* last;
  Index first_row;
  Index rows;
  const char* at;
  const char* end;  ///< Of the run that `at` points into.
  /// Bytes for each half step, at most a cache line. A step is one or two dozen cycles of a
  /// kernel's work. Fetching evenly keeps the memory busy without ever waiting for it.
  Index pace;
  Index steps;  ///< Those taken, from which the next block's pace is set.
};

/// Gram rows [first, last) by columns [from, to).
struct Patch {
  Index first;
  Index last;
  Index from;
  Index to;
  Index top = 0;  ///< The Gram row that the sums start with.
};

struct WeightSums {
  bool valid;  ///< All are finite and not negative; if not, the rest means nothing.
  Index positive;
  double log_sum;
  double squares;
};

/// constant + the sum of coef[k] times a block's column index[k].
struct Combination {
  const std::int32_t* index;
  const double* coef;
  Index terms;
  DD constant;
};

/// Panels in the making. Columns from 1 up to `sources` are (value - shift) * scale * factor,
/// and the others 0.
struct PanelJob {
  Index rows;  ///< A multiple of `max_lanes`.
  Index cols;
  Index sources;
  const double* shift;
  const double* scale;    ///< One for each row; null for 1.
  const double* factors;  ///< One for each column. `combined` is without them.
  const double* coef;     ///< Unless it is null, each row times `coef` goes to `combined`.
  double* combined;
  double* panels;
};

/// A block that is ready for compensated products. Entry (i, j) is left_i . right_j.
struct ExactBlock {
  Index rows;
  Index cols;
  const double* weights;  ///< Null if there are none.
  Span right;             ///< On entry the raw block, in `high`; then its columns less `shift`.
  Span left;              ///< Room for the same times the weights; unused without weights.
  double* shift;
  double* norm;
  Span sums;     ///< Column 0 of the block's Gram matrix.
  bool rounded;  ///< Some subtraction was inexact, so `right.low` is in use.
};

/// The non-zeros of a block's sparse columns, by row, in rising order of column. Both arrays can be
/// read for `entry_padding` entries past their end.
inline constexpr Index entry_padding = 16;
struct Entries {
  const Index* starts;
  const std::int32_t* columns;
  const double* values;
  bool all_ones;
  bool always_ones;  ///< In every block of the batch.
};

/// A matrix by rows.
struct Strided {
  double* data;
  Index stride;
};

/// out += a b, where a is `rows` by `depth`. Rows of b and of out run on to a multiple of
/// `max_lanes`.
struct Product {
  Strided a;
  Strided b;
  Strided out;
  Index rows;
  Index depth;
  Index cols;
};

/// The columns of moments: `size` in all, of which those from `features` on are targets.
struct MomentShape {
  Index features;
  Index size;
};

struct LaneProblem;
struct ProductKernels;
struct LevelBlock;
struct SparseView;
struct Sweep;

struct Kernels {
  const char* name;
  Index lanes;
  Index panel_width;
  /// Blocks of this many columns, or more, are summed by `winograd_tiles`.
  Index winograd_columns;

  // pack.cpp
  /// block(i, j) = (view(first + i, j) - shift[j]) * scale[i], masks aside. Null `shift` and
  /// `scale` mean 0 and 1.
  void (*pack)(const View& view, Index first, Index rows, const double* shift, const double* scale,
               double* block, Lookahead& ahead);
  /// The same for `cols` contiguous columns of one type, wherever each of them starts.
  void (*pack_apart)(const char* const* starts, Index cols, Dtype dtype, Index first, Index rows,
                     const double* shift, const double* scale, double* block, Lookahead& ahead);
  /// Turns each `panel_width` columns of a block, in place, into a row-major panel.
  void (*to_panels)(double* block, Index rows, Index cols);

  // panels.cpp: for float32 and float64.
  void (*rows_to_panels)(const View& view, Index first, const PanelJob& job);
  /// `columns` has a valid pointer for each column up to a whole panel.
  void (*columns_to_panels)(const char* const* columns, Dtype dtype, Index first,
                            const PanelJob& job, Lookahead& ahead);
  void (*column_to_panel)(const double* column, Index rows, Index j, double factor, double* panels);

  // linear.cpp
  /// Adds (row - shift) . coef to `out`, for float32 or float64 in contiguous rows or columns.
  /// `shift` and `coef` must be readable, and finite, for `max_lanes` entries more.
  void (*add_linear)(const View& view, Index first, Index rows, const double* shift,
                     const double* coef, double* out);
  void (*fill)(double* out, Index count, double value);
  bool (*all_finite)(const double* values, Index count);

  // rows.cpp
  /// Writes a column of ones, and its padding.
  void (*fill_ones)(double* column, Index rows);
  /// Writes the weights' square roots to `scale`, or with `roots` false, 1 where they are positive.
  WeightSums (*weigh)(const double* weights, Index rows, bool roots, double* scale,
                      Lookahead& ahead);
  /// Lists the rows that hold NaN or an infinity, and returns their number.
  Index (*screen)(const double* block, Index rows, Index cols, Index* found);
  /// Writes one column. With `compensated`, it is rounded once however much cancels.
  void (*combine)(const double* block, Index rows, const Combination& terms, bool compensated,
                  double* out, Lookahead& ahead);

  // dot_tiles.cpp: vectors run down the rows.
  /// Adds Gram rows [first, last) to `sums`: a packed triangle from row `first` on, with `lanes`
  /// partial sums for each entry.
  void (*dot_tiles)(const double* block, Index rows, Index first, Index last, double* sums,
                    Lookahead& ahead);
  /// Moves `count` such entries to `total`, and leaves zeros.
  void (*drain_lanes)(double* sums, Index count, Span total);

  // panel_tiles.cpp: vectors run across the columns.
  /// Adds a patch of the Gram matrix to the row-major `sums`. Its columns start with a panel,
  /// and its rows stop at the end of the diagonal's panel.
  void (*panel_tiles)(const double* panels, Index rows, Patch patch, double* sums, Index stride,
                      Lookahead& ahead);
  /// Scales each column of a block of panels to a length of about 1 to 2, by a power of two, and
  /// notes after its rows what `winograd_tiles` needs. Unless they are null, the columns have been
  /// multiplied by `factors`, which it updates: the next block then seldom needs scaling.
  void (*balance)(double* panels, Index rows, Index cols, double* factors);
  /// Like `panel_tiles`, with fewer multiplications, for panels that have been balanced.
  decltype(panel_tiles) winograd_tiles;
  /// Moves `count` doubles to `total`, and leaves zeros.
  void (*drain)(double* sums, Index count, Span total);

  // exact_tiles.cpp
  void (*prepare_exact)(ExactBlock& block, Lookahead& ahead);
  /// Writes Gram rows [first, last) in double-double, as a packed triangle from row `first` on.
  void (*exact_tiles)(const ExactBlock& block, Index first, Index last, Span out, Lookahead& ahead);

  // scatter.cpp
  /// Converts indices, and counts those that are not above the one before. Gives -1 unless all are
  /// in [0, cols).
  Index (*take_indices)(const double* indices, Index count, Index cols, std::int32_t* columns);
  /// Adds a block's sparse-by-sparse products to the packed triangle `square`, and those of sparse
  /// column j with the dense panels (less `shift`) to `cross`, from entry j * `cols` on. `cols`
  /// ends a panel.
  void (*scatter)(const Entries& entries, const double* panels, Index rows, Index cols,
                  const double* shift, const double* weights, DD* square, Span cross);

  // moments.cpp and lane_solver.cpp: one small problem in each lane, laid out as in lanes.hpp.
  /// to = from + one row. `to` may be `from`, and `work` has room for 4 `size` vectors.
  void (*add_row)(double* to, const double* from, const double* row, MomentShape shape,
                  double* work);
  /// Adds one vector of a block's rows to the moments that `slots` point to, one each: single
  /// problems, padded to whole vectors. Starts to fetch those at `coming`. `work` has room for the
  /// moments, a row and the above.
  void (*add_to_slots)(double* const* slots, double* const* coming, const double* block,
                       MomentShape shape, double* work);
  /// to = a + b, like `add_row`.
  void (*merge_moments)(double* to, const double* a, const double* b, MomentShape shape,
                        double* work);
  /// to = from, with each lane's weights times its entry of `factors`. Moments have `length`
  /// vectors.
  void (*scale_moments)(double* to, const double* from, const double* factors, Index size,
                        Index length);
  /// Writes each lane's estimates. `next` is a row to predict.
  void (*solve_lanes)(const LaneProblem& problem, const double* moments, const double* next,
                      double* work, double* estimates);

  // effects.cpp: vectors run across the columns of tables of levels, laid out as in effects.hpp.
  /// Adds each row, times its weight, to its levels; and its weighted squares to `squares`.
  void (*add_to_levels)(const LevelBlock& block, const double* weights, double* squares);
  /// Writes each row less its levels' values, in columns `stride` apart.
  void (*subtract_levels)(const LevelBlock& block, bool compensated, double* out, Index stride);
  /// Also adds a . sums to `explained`.
  void (*sweep)(const Sweep& job, Index from, Index to, double* table, double* explained);
  /// Rows [from, to) of out = matrix x.
  void (*sparse_product)(const SparseView& matrix, Index from, Index to, Index width,
                         const double* x, double* out);
  /// x = pinv(L D L') x, for the parts of a SparseFactor.
  void (*substitute)(const SparseView& shares, const std::int32_t* order,
                     const double* inverse_pivots, Index size, Index width, double* x);

  // algebra.cpp
  void (*add)(Span to, ConstSpan from, Index count);
  void (*add_scaled)(Span to, DD factor, ConstSpan from, Index count);
  DD (*dot)(ConstSpan a, ConstSpan b, Index count);
  /// Adds what `Reshift` describes to rows [first, last): a packed triangle from row `first` on.
  void (*reshift)(Span gram, Index first, Index last, ConstSpan step, ConstSpan sums);
  void (*product)(const Product& job);

  // products.cpp
  const ProductKernels* products;

  // triangles.cpp
  /// One block column of a Cholesky factor. Panel row k of column i holds -A(i, k), and becomes
  /// L(i, k), for columns [first, last) and k < `depth`. The first `depth` columns come first and
  /// set `inverse`: 1 / L(k, k), or 0 where the pivot is below `least_pivot`.
  void (*factor_panels)(double* panels, Index depth, Index first, Index last, double least_pivot,
                        double* inverse);
  /// x = inv(L) x and x = inv(L') x, for a row-major L whose diagonal is 1 / `inverse`.
  void (*forward)(const double* lower, Index stride, const double* inverse, Index size, double* x);
  void (*backward)(const double* lower, Index stride, const double* inverse, Index size, double* x);
};

/// The table in use.
const Kernels& kernels();

}  // namespace gramian::detail
