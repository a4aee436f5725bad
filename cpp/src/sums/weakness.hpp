// Judging plain sums, and mending those that are not good enough.
//
// Rounding puts an error of about u sqrt(G_ii G_jj) in entry (i, j). That is harmless if it is
// small against G in every direction, which holds when G, scaled to a unit diagonal, has no small
// eigenvalue. It then stays harmless whatever rows are added later. Where a few columns are nearly
// explained by the others, the same holds for the matrix with their residuals in their place.
//
// Such a column is called weak, and the others strong. A sample of the rows may suggest residuals,
// but only the sums of all rows can accept them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "linalg/matrix.hpp"
#include "sums/plain_pass.hpp"
#include "sums/target_sums.hpp"

namespace gramian::detail {

/// What the sums under judgement are of.
enum class Scope : std::uint8_t {
  sample,  ///< A few rows of a batch: only a guide to it, and one that looks somewhat weaker.
  part,    ///< A batch that others may join, and whose coefficients theirs may cancel.
  whole,
};

struct Remedy {
  std::vector<Residual> residuals;
  /// Some target's coefficients are so small that the rounding of X'y could swamp them, so X'y must
  /// be summed again with compensation. It is judged only where there are no residuals.
  bool small_coefficients = false;
  /// The sums' factor, where no feature has a residual.
  std::shared_ptr<SpareFactor> spare = {};
};

/// Whether `sums`, once restored from `residuals`, keep the accuracy promise. If so, and no
/// feature has a residual, they keep the factor that showed it as their spare.
bool keeps_promise(PlainSums& sums, const std::vector<Residual>& residuals, Index targets,
                   Scope scope, const Execution& execution);

/// What would make sums like these good enough, which may be nothing at all. There is none where
/// compensating every product is the better way. `error` is as in PlainSums.
std::optional<Remedy> find_remedy(const State& sums, Index targets, Scope scope,
                                  const Execution& execution, double error = 1);

/// Judges targets one by one, where X'X is compensated.
class TargetJudge {
 public:
  /// `sums` has the final X'X.
  TargetJudge(const State& sums, Scope scope, bool weighted, const Execution& execution);

  /// What each of `count` targets needs, given its row of the sums at any precision.
  [[nodiscard]] std::vector<Precision> needs(Strided sides, Index count) const;

 private:
  Matrix inverse_;  ///< Empty if X is so weak that every target needs compensation.
  std::vector<double> lengths_;
  bool weighted_;
  double longest_row_ = 0;  ///< Of the inverse, once the columns have unit lengths.
  /// The least that a largest coefficient may be, over the length of y and of its residual.
  double least_of_target_ = 0;
  double least_of_residual_ = 0;
};

/// Works out each weak column's products from its residual's.
void restore(PlainSums& sums, const std::vector<Residual>& residuals);

}  // namespace gramian::detail
