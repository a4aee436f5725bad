// Ridge and least norm from the rows: by dual.hpp where that can be refined, else by row_basis.hpp.
#pragma once

#include <optional>
#include <vector>

#include "gramian/path.hpp"
#include "solve/dual.hpp"
#include "solve/row_basis.hpp"

namespace gramian::detail {

/// Keeps what several penalties can share.
class WideSolver {
 public:
  /// Borrows both. Throws std::invalid_argument if there are no rows, or the options don't apply.
  WideSolver(const WideRows& data, const SolveOptions& options);

  /// With a ridge penalty for each target.
  Solution solve(const std::vector<double>& alphas);
  const Pivoted& pivoted(bool ridge);

 private:
  void find_rank();
  bool solve_by(const RowEquations& dual, double alpha, const std::vector<Index>& targets,
                Solution& fit) const;
  bool solve_dual(double alpha, const std::vector<Index>& targets, Solution& fit) const;
  void solve_pivoted(double alpha, const std::vector<Index>& targets, Solution& fit);

  const WideRows& data_;
  const SolveOptions& options_;
  /// What the rank rule keeps, and the basis of that unless it plainly spans all rows.
  std::vector<Index> kept_;
  std::optional<RowBasis> basis_;
  std::optional<Pivoted> with_ridge_;
  std::optional<Pivoted> without_ridge_;
};

/// One target's solution whose coefficients are shrink(Z'a), from an a and a level that are nearly
/// right. `dual` has the equations' derivative there. Gives nothing if refinement does not settle.
std::optional<Solution> refine_shrunk(const WideRows& data, const RowEquations& dual, Index target,
                                      DDVector a, double level, const Shrink& shrink,
                                      const SolveOptions& options);

/// Throws std::invalid_argument for a bad penalty, and for `l1` or `positive`.
void require_ridge(const Grid& grid, const SolveOptions& options);

/// Weights for all rows of x: these for the present ones, and 0 for the others.
View weights_of_all_rows(const WideRows& data, const std::vector<double>& weights);

}  // namespace gramian::detail
