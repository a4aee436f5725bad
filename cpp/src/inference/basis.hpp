// The design's columns made orthogonal: with X'WX = L D L', the basis is Q = X inv(L)'. In it the
// classical covariance is sigma^2 inv(D) and a robust one is well-conditioned, so neither offsets
// nor near-collinearity cost any digits. A combination c'b of the coefficients on X equals a'g of
// those on Q, where a = inv(L) c are its *coordinates*.
#pragma once

#include <functional>
#include <vector>

#include "gramian/inference.hpp"
#include "inference/equations.hpp"
#include "linalg/ldlt.hpp"
#include "solve/system.hpp"

namespace gramian::detail {

DD dot(const DDVector& a, const DDVector& b);

/// The same sums about another shift.
State shifted(State state, std::vector<double> shift);

/// Row j of inv(L), for each j from `first` on.
std::vector<DDVector> inverse_rows(const Ldlt& factor, Index first, const Execution& execution);

/// Calls work(i) for each i < count, where all calls together take about count * size^2 products
/// in double-double.
void for_products(Index count, Index size, const Execution& execution,
                  const std::function<void(Index)>& work);

/// The packed triangle of rows[i] . apply(rows[j]). No row may be shorter than one before it.
DDVector congruence(const std::vector<DDVector>& rows,
                    const std::function<DDVector(const DDVector&)>& apply,
                    const Execution& execution);

/// Column 0 is the ones, and column k is feature k less what the kept columns before it explain.
struct Basis : Bread {
  /// A column that earlier ones explain: its basis column is a null vector of the design, but for
  /// a length of up to `tolerance` that rounding can account for.
  struct Aliased {
    Index column;
    double tolerance;
    bool constant;  ///< The intercept alone explains it, so that least norm gives it 0 too.
  };

  /// `system` is that of `state`, and `factor` is its factor, which holds the decision on rank.
  Basis(const State& state, const System& system, const Ldlt& factor, const Execution& execution);

  [[nodiscard]] Index size() const { return 1 + sums.features; }
  /// The first basis column that is a part of the model.
  [[nodiscard]] Index first() const { return intercept ? 0 : 1; }

  /// Those of a combination of [intercept, coefficients], and of each coefficient alone. An aliased
  /// column's coordinate tells how far the combination moves among the solutions that `rule`
  /// admits: along its null vector or, where it is held at 0, with that coefficient itself.
  [[nodiscard]] DDVector coordinates(const std::vector<double>& combination, Collinear rule) const;
  [[nodiscard]] std::vector<DDVector> unit_coordinates(Collinear rule) const;
  /// The aliased columns that leave this combination without one value.
  [[nodiscard]] std::vector<Index> obstacles(const DDVector& a, Collinear rule) const;

  /// inv(D) a, and a' inv(D) a: the classical variance over sigma^2.
  [[nodiscard]] DDVector covariance_times(const DDVector& a) const;
  [[nodiscard]] double variance(const DDVector& a) const {
    return dot(a, covariance_times(a)).high;
  }
  [[nodiscard]] LinearCombination prediction(Index target) const;
  /// The weighted sum of products of two columns of [1, X, Y] about their means.
  [[nodiscard]] DD centered(Index i, Index j) const;

  State sums;
  bool intercept;
  Index rank;  ///< The intercept included.
  std::vector<Aliased> aliased;
  std::vector<DDVector> fitted;  ///< Each target's coefficients on the basis.
  DDVector constant;             ///< Those of a constant. Empty if the basis does not span one.
};

/// A packed triangle as a square by rows, times `scale` twice.
std::vector<double> square_of(const DDVector& triangle, Index size, double scale = 1);

}  // namespace gramian::detail
