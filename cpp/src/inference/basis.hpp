// The design's columns made orthogonal. In this basis the classical covariance is diagonal and a
// robust one is well-conditioned, so neither offsets nor near-collinearity cost any digits.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "gramian/inference.hpp"
#include "linalg/gram.hpp"
#include "linalg/ldlt.hpp"

namespace gramian::detail {

class Leverage;

/// A *form* is a linear combination of the leading columns of [1, X, Y] - shift.
using Form = DDVector;

DD dot(const DDVector& a, const DDVector& b);

/// The same sums about another shift.
State shifted(State state, std::vector<double> shift);

/// Row j of inv(L), for each j from `first` on.
std::vector<DDVector> residuals(const Ldlt& factor, Index first, const Execution& execution);

/// Calls work(i) for each i < count, where all calls together take about count * size^2 products
/// in double-double.
void for_products(Index count, Index size, const Execution& execution,
                  const std::function<void(Index)>& work);

/// The packed triangle of rows[i] . apply(rows[j]). No row may be shorter than one before it.
DDVector congruence(const std::vector<DDVector>& rows,
                    const std::function<DDVector(const DDVector&)>& apply,
                    const Execution& execution);

struct Basis {
  Basis(const State& state, const InferenceOptions& options, double ridge = 0);

  [[nodiscard]] Index size() const { return 1 + sums.features; }
  /// The first basis column that is a part of the model.
  [[nodiscard]] Index first() const { return intercept ? 0 : 1; }
  [[nodiscard]] bool kept(Index k) const { return inverse_squares.high[k] != 0; }
  [[nodiscard]] double df_resid() const { return n - static_cast<double>(rank); }
  /// NaN without degrees of freedom. Throws std::invalid_argument if there is no such target.
  [[nodiscard]] double sigma(Index target) const;

  /// The combination of `fitted` that equals a combination of [intercept, coefficients].
  [[nodiscard]] DDVector coordinates(const std::vector<double>& combination) const;
  /// The same for each coefficient of the model alone.
  [[nodiscard]] std::vector<DDVector> unit_coordinates() const;
  /// The classical covariance, over sigma^2, times `a`.
  [[nodiscard]] DDVector spread(const DDVector& a) const;
  /// Whether all the solutions that `collinear` admits agree on this combination.
  [[nodiscard]] bool determined(const DDVector& a) const;
  /// The target's fit, and the target less that.
  [[nodiscard]] Form prediction(Index target) const;
  [[nodiscard]] Form residual(Index target) const;
  /// The weighted sum of products of two columns of [1, X, Y] about their means.
  [[nodiscard]] DD centered(Index i, Index j) const;

  State sums;
  bool intercept;
  bool frequency;
  double n;    ///< Rows, or with frequency weights their sum.
  Index rank;  ///< The intercept included.
  /// Basis column k: the ones, then each feature less what the kept columns before it explain.
  std::vector<Form> columns;
  /// 1 / their weighted squares; 0 for aliased ones, and for the ones without an intercept.
  DDVector inverse_squares;
  /// Each target's coefficients on them, and what these leave.
  std::vector<DDVector> fitted;
  std::vector<double> rss;
  /// The coefficients of a constant on them. Empty if they do not span one.
  DDVector constant;

  /// An aliased column that may take any share of the fit, and the length that rounding gave it.
  struct Open {
    Index column;
    double reach;
  };
  std::vector<Open> open;
  /// The aliased columns whose coefficients are held at 0.
  std::vector<Index> dropped;

  /// Batches of one stream share their layout, and so the factoring that leverage needs.
  mutable std::mutex leverage_mutex;
  mutable std::shared_ptr<const Leverage> last_leverage;

 private:
  void find_constant();
};

}  // namespace gramian::detail
