// The loops for many targets and many penalties: products of matrices, more precise than
// `Kernels::product`, and the tridiagonal form. They keep the rules of kernels.hpp.
#pragma once

#include "kernels/kernels.hpp"

namespace gramian::detail {

/// Terms that `kahan_product` adds in double. More would add to the rounding, and fewer to the
/// time.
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
  /// out + low += a b, where `low` is laid out like `out`. Runs of terms are summed in double, and
  /// the runs by Kahan's method. The depth is a multiple of `kahan_run`.
  void (*kahan_product)(const Product& job, double* low, Lookahead& ahead);
  /// The same in double-double, for any depth. No partial sum of entry (i, j) of a b may exceed
  /// `row_bounds[i] * col_bounds[j]`.
  void (*compensated_product)(const Product& job, const double* row_bounds,
                              const double* col_bounds, double* low, Lookahead& ahead);
  /// The weighted squares of a block's column. `weights` and the low parts may be null. Without low
  /// parts it is as precise as `kahan_product`, and with them as `compensated_product`.
  DD (*squares)(ConstSpan column, const double* weights, Index rows);
  /// Takes `shift` times `kept` off a block's column, and writes the rounding errors as its low
  /// parts. Tells whether there are any.
  bool (*subtract)(Span column, const double* kept, double shift, Index rows);

  /// Rows [first, last), which are multiples of `max_lanes`.
  void (*reflect)(const Reflection& job, Index first, Index last);
  void (*solve_bidiagonal)(const Bidiagonal& job);
  /// Returns their weighted sum.
  double (*add_errors)(const SquaredErrors& job);
};

/// Those for the instruction set of `kernels()`.
const ProductKernels& product_kernels();

}  // namespace gramian::detail
