// x' inv(X'WX) x for each row. Taking the sparse columns first splits it into two sums that cannot
// be negative: the non-zeros' own quadratic form, and the squares of what they leave of each dense
// column. So the work follows the non-zeros, and nothing cancels.
#pragma once

#include <memory>
#include <vector>

#include "inference/forms.hpp"

namespace gramian::detail {

class Leverage {
 public:
  /// A row's leverage counts as 1 within this: the sums' promise, with a margin.
  static constexpr double least_rest = 1e-10;

  /// Adds the dense columns' part to `forms`.
  static std::shared_ptr<const Leverage> prepare(const Basis& basis, const Batch& batch,
                                                 Forms& forms, const Execution& execution);

  Leverage(const Basis& basis, const Batch& batch, const Execution& execution);

  /// Adds the non-zeros' part to the squares of a block that `forms` has read, and returns them.
  double* complete(const Forms& forms, const Block& block) const;

 private:
  std::vector<Index> sparse_places_;
  std::vector<Form> dense_;
  DDVector sparse_inverse_;
};

}  // namespace gramian::detail
