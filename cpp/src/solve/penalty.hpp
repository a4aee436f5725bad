// One target's penalised problem, and its optimality conditions.
#pragma once

#include <vector>

#include "solve/system.hpp"

namespace gramian::detail {

/// Throws std::invalid_argument unless the value is finite and not negative.
void require_penalty(const char* name, double value);

/// Throws std::invalid_argument unless there is a penalty for each target.
void require_one_each(const std::vector<double>& alphas, Index targets);

inline bool selects_columns(const SolveOptions& options) {
  return options.l1 > 0 || options.positive;
}

/// Minimise b'(G + ridge I)b / 2 - b'X'y + threshold |b|_1, perhaps over b >= 0. With the gradient
/// g = X'y - (G + ridge I)b, a point is optimal where g_j = threshold sign(b_j) for each b_j other
/// than 0, and |g_j| (g_j if positive) is at most the threshold for the rest.
struct Penalised {
  Penalised(const System& whole, Index which, const SolveOptions& options);

  [[nodiscard]] Index size() const { return system->features; }
  /// X'y for column j, less the threshold on that side: the right side of its equation.
  [[nodiscard]] DD side(Index j, double sign) const {
    return (*system)(size() + target, j) - threshold * sign;
  }

  const System* system;
  Index target;
  double ridge;
  DD threshold;
  bool positive;
};

/// A column at 0 whose gradient is over the threshold, or so near it that the column may be tied.
struct Candidate {
  Index column;
  double sign;
  /// How far over, for a column of unit length; 0 if not by more than the arithmetic's noise.
  double excess;
};

/// The largest excess comes first.
std::vector<Candidate> find_candidates(const Penalised& problem, const DDVector& coef);

}  // namespace gramian::detail
