// h = x' inv(G) x for each row, where G = X'WX. With s the row's sparse columns,
//
//   h = s' inv(G_ss) s + the sum of (q'x)^2,
//
// where q runs over the dense columns, each made orthonormal to the sparse ones and to those before
// it. So the work follows the non-zeros, and since no term is negative, nothing cancels.
#pragma once

#include <memory>
#include <vector>

#include "inference/evaluator.hpp"

namespace gramian::detail {

class Leverage {
 public:
  /// A row's leverage counts as 1 within this: the sums' promise, with a margin.
  static constexpr double unit_tolerance = 1e-10;

  /// Adds the dense columns' part to `evaluator`.
  static std::shared_ptr<const Leverage> prepare(const Equations& fit, const Batch& batch,
                                                 Evaluator& evaluator, const Execution& execution);

  Leverage(const Equations& fit, const Batch& batch, const Execution& execution);

  /// Adds the non-zeros' part to the squares of a block that `evaluator` has read, and returns
  /// them.
  double* complete(const Evaluator& evaluator, const Block& block) const;

 private:
  std::vector<Index> sparse_places_;
  std::vector<LinearCombination> dense_;
  DDVector sparse_inverse_;
};

}  // namespace gramian::detail
