// The active-set method of Lawson and Hanson, with a sign for each column, in double-double. Each
// round lowers the objective and ends at the exact minimum over some independent columns, so it
// finishes whatever the condition.
#pragma once

#include <vector>

#include "linalg/changing_ldlt.hpp"
#include "solve/penalty.hpp"

namespace gramian::detail {

class ActiveSet {
 public:
  /// Any feasible start will do; a good one saves time.
  ActiveSet(const Penalised& problem, const DDVector& start, const Execution& execution);

  /// Moves to the optimum. From one call to the next, only the problem's threshold may change.
  void minimise(const Penalised& problem, const Execution& execution);

  [[nodiscard]] const DDVector& coef() const { return coef_; }
  /// At the optimum: the columns at 0 that could stand in for others at no cost.
  [[nodiscard]] std::vector<Index> ties(const Execution& execution) const;

 private:
  using Projection = ChangingLdlt::Projection;

  std::vector<Candidate> converge(const Execution& execution);
  void admit_signal(const std::vector<Candidate>& left, const Execution& execution);
  void settle(const Execution& execution);
  bool move(const DDVector& step, double limit, DD& taken);
  bool improve(const std::vector<Candidate>& candidates, const Execution& execution);
  bool exchange(Projection projection, double sign);
  [[nodiscard]] double saving(const Projection& projection, double sign) const;

  Penalised problem_;
  ChangingLdlt factor_;
  DDVector coef_;
  std::vector<double> signs_;  ///< By feature; it has meaning only for the factor's columns.
};

}  // namespace gramian::detail
