// The loops for many targets and many penalties: products of matrices, more precise than
// `Kernels::product`, and the tridiagonal form. They keep the rules of kernels.hpp.
#pragma once

#include "kernels/kernels.hpp"

namespace gramian::detail {

/// Terms that are added in double between two steps of Kahan's method. More would add to the
/// rounding, and fewer to the time.
inline constexpr Index kahan_run = 8;

/// One pass over a symmetric matrix, held as its lower triangle with whole blocks of `max_lanes`
/// along the diagonal: A -= v w' + w v', and then product += A u. The vectors are padded with
/// zeros.
struct Reflection {
  Strided matrix;
  const double* v;
  const double* w;
  const double* u;
  double* product;
};

/// Vectors z, one in each column, and a matrix L D L' with a unit lower bidiagonal L.
struct Bidiagonal {
  Strided z;
  Index size;
  Index count;             ///< Of the vectors. Rows run on to a multiple of `max_lanes`.
  const double* below;     ///< L(k, k - 1), from a first entry of 0.
  const double* inverses;  ///< 1 / D.
  double* forms;           ///< Gets each z' inv(L D L') z.
  Strided solved;          ///< Gets each inv(L D L') z, unless it is null.
};

/// The errors ((actual - offset - fitted) factors)^2 of `rows` rows.
struct SquaredErrors {
  const double* actual;
  double offset;
  const double* fitted;
  const double* factors;
  const double* weights;
  Index rows;
  double share;
  double* out;  ///< Gains `share` times each.
};

struct ProductKernels {
  /// out += a b, where the strides of a and b are `column_stride` and the depth is a multiple of
  /// `kahan_run`. Unless `low` is null, it holds the low parts of `out`: runs of terms are then
  /// summed in double, and the runs by Kahan's method.
  void (*block_product)(const Product& job, double* low, Lookahead& ahead);
  /// The same in double-double, for any depth and strides. No partial sum of entry (i, j) of a b
  /// may exceed `row_bounds[i] * col_bounds[j]`.
  void (*compensated_product)(const Product& job, const double* row_bounds,
                              const double* col_bounds, double* low, Lookahead& ahead);
  /// The weighted squares of a block's column. `weights` and the low parts may be null. Without low
  /// parts, even compensated squares round each value times its weight.
  DD (*squares)(ConstSpan column, const double* weights, Index rows, bool compensated);
  /// Takes `shift` times `kept` off a block's column, and writes the rounding errors as its low
  /// parts. Tells whether there are any.
  bool (*subtract)(Span column, const double* kept, double shift, Index rows);
  /// Multiplies a padded row, whose low parts may be null, by `factor`.
  void (*scale)(Span row, double factor, Index count);

  // For `rows` padded rows of `count` values, which are `column_stride` apart.
  /// Adds them to `sums`, each times its factor.
  void (*add_rows)(const double* factors, const double* block, Index rows, Index count,
                   double* sums);
  /// Takes `means` off each, and adds their weighted squares to `squares`.
  void (*center_rows)(const double* weights, double* block, Index rows, Index count,
                      const double* means, double* squares);

  /// Rows [first, last), which are multiples of `max_lanes`.
  void (*reflect)(const Reflection& job, Index first, Index last);
  void (*solve_bidiagonal)(const Bidiagonal& job);
  /// Returns their weighted sum.
  double (*add_errors)(const SquaredErrors& job);
};

inline const ProductKernels& product_kernels() { return *kernels().products; }

}  // namespace gramian::detail
