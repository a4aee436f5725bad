// The inverses of A + d B for many d >= 0, where B is diagonal.
//
// Take V with V A V' = I, and rotate its rows so that M = V B V' is tridiagonal. Then
//
//     inv(A + d B) = V' inv(I + d M) V,
//
// and I + d M is solved in linear time. V comes from a factor of A, so unlike scales cost no
// digits, as they would in the eigenvectors of A itself.
#pragma once

#include <vector>

#include "linalg/matrix.hpp"

namespace gramian::detail {

/// I + d M = L D L', with a unit lower bidiagonal L.
struct Tridiagonal {
  /// For each of the `count` columns of z, writes z' inv(I + d M) z to `forms`, and inv(I + d M) z
  /// to `solved` unless that is null.
  void solve(Strided z, Index count, double* forms, Strided solved = {}) const;

  std::vector<double> below;
  std::vector<double> inverse_pivots;
};

/// A's penalty is the anchor, and d is another penalty less that.
struct Pencil {
  /// `root` is a V whose row k ends at column k, unless it has fewer rows than columns; and `b` is
  /// B's diagonal. `waiting` numbers the `penalties` in falling order and ends with the anchor.
  /// Those that the pencil can serve accurately move to `served`. `uses` vectors will be multiplied
  /// by V.
  Pencil(Matrix root, const std::vector<double>& b, const std::vector<double>& penalties,
         std::vector<Index>& waiting, Index uses, const Execution& execution);

  Matrix vectors;  ///< V.
  std::vector<Index> served;
  std::vector<Tridiagonal> factors;  ///< One for each of those.
};

/// The numbers of the penalties, in falling order.
std::vector<Index> falling_order(const std::vector<double>& penalties);

}  // namespace gramian::detail
