// Errors that hold when the noise differs between rows, or is shared within clusters of rows. They
// take a second pass over the fitted rows, in any batches and in any order.
#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "gramian/inference.hpp"
#include "gramian/keys.hpp"

namespace gramian {

/// HC0 takes each row's squared residual for its variance. HC1 multiplies that by n / df_resid; HC2
/// divides it by 1 - leverage, and HC3 by the square of that. One-way clusters have the factor
/// G / (G - 1) * (n - 1) / df_resid. Two ways add up, less their intersection, each with its own G.
enum class Robust : std::uint8_t { hc0, hc1, hc2, hc3, one_way, two_way };

/// What a second pass needs of a fit, which may be an Inference or a TwoStage. It borrows the fit.
struct Estimator {
  // NOLINTBEGIN(google-explicit-constructor): callers pass the fit itself.
  template <class Fit, class = decltype(std::declval<const Fit&>().equations())>
  Estimator(const Fit& fit) : equations(fit.equations()) {}
  Estimator(const detail::Equations& equations) : equations(equations) {}
  // NOLINTEND(google-explicit-constructor)

  const detail::Equations& equations;
};

/// The label of a row that has none. Only rows that the fit left out may have it.
inline constexpr std::int64_t no_cluster = std::numeric_limits<std::int64_t>::min();

/// Each pointer holds one value a row.
struct Clusters {
  const std::int64_t* first = nullptr;
  const std::int64_t* second = nullptr;
  /// Optional, with two ways: not 0 where no other row, in any batch, has the same two labels. Such
  /// rows take no memory. See `alone_in_cell`.
  const std::uint8_t* alone = nullptr;
};

std::vector<std::uint8_t> alone_in_cell(const std::int64_t* first, const std::int64_t* second,
                                        Index rows);

/// New labels for each way of clustering: c becomes `first[c]`. An empty one changes nothing.
struct Relabelling {
  std::vector<std::int64_t> first = {};
  std::vector<std::int64_t> second = {};
};

/// A few sums over the rows of a second pass, which tell whether they are the fitted ones.
struct Tally {
  std::int64_t rows = 0;
  std::vector<double> sums;
};

/// Rows of sums, equally long, each under a pair of integers.
struct KeyedSums {
  std::vector<std::int64_t> keys;
  std::vector<double> sums;
  HashIndex<std::uint32_t> index = {};  ///< Rebuilt if it is left empty.
  /// The leading keys are (k, 0), (k + 1, 0), ... While all are, no index is needed.
  Index consecutive = 0;
};

/// Each cell's sums of weight * residual * [1, x]. A cell is a cluster, or a pair of them.
struct Scores {
  Index targets = 0;
  std::vector<Index> dense_columns;  ///< Of [1, X]. The others are summed only where they occur.
  std::vector<Index> sparse_columns;
  bool compensated = false;  ///< Each sum is a high and a low double.
  KeyedSums cells;
  KeyedSums entries;  ///< Under a cell's number and a sparse column's.
};

/// All that RobustSums holds.
struct RobustState {
  Robust kind = Robust::hc1;
  Tally tally;
  std::vector<Accumulator> products;  ///< For each target, X weighted by its squared residuals.
  std::vector<Accumulator> pinned;    ///< The rows of leverage 1, if there are any.
  Scores scores;
  std::int64_t alone = 0;
};

/// A value that can be copied and merged. Its size follows the columns and the clusters, never the
/// rows. A call that throws leaves it as it was.
class RobustSums {
 public:
  explicit RobustSums(Robust kind) { state_.kind = kind; }
  /// Takes back what `state()` gave. Throws std::invalid_argument if it is not consistent.
  explicit RobustSums(RobustState state);

  /// Sums a batch of the fitted rows, without copying them. With clusters, all batches must have
  /// their dense and their sparse columns in the same places, and a row of the fit that has
  /// `no_cluster` throws BadValue. HC2 and HC3 add `absorbed_leverage`, that of absorbed effects
  /// alone, to each row's.
  RobustSums& add(Estimator fit, const Columns& x, const Columns& y, const AddOptions& options = {},
                  const Clusters& clusters = {}, const double* absorbed_leverage = nullptr);

  /// `labels` serves batches that have each numbered their clusters in their own way.
  RobustSums& merge(const RobustSums& other, const Relabelling& labels = {});

  /// One covariance a target. Throws std::invalid_argument unless the rows, all told, were the
  /// fitted ones.
  [[nodiscard]] std::vector<Covariance> finish(Estimator fit,
                                               const Execution& execution = {}) const;

  [[nodiscard]] const RobustState& state() const { return state_; }

 private:
  RobustState state_;
};

}  // namespace gramian
