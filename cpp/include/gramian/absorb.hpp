// Absorbed effects: least squares with a dummy for every level of some factors, which are never
// formed. With Z = [X, Y], D the dummies and W the weights, the slopes are those of Z - DA alone,
// where D'WD A = D'WZ. `fit_absorbed` does it all for rows in memory. Rows that come in batches
// take its steps one by one:
//
//   1. an EffectGraph, from all rows' codes;
//   2. `add_by_level` of each batch, from which the graph solves for A;
//   3. `demean` of each batch, into an Accumulator;
//   4. unless `accurate`, steps 2 and 3 once more, on the demeaned rows.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "gramian/inference.hpp"

namespace gramian {
namespace detail {
struct Graph;
}

/// For each effect, the level of each row, from 0. A row with a negative code is absent.
using EffectCodes = std::vector<const std::int32_t*>;

/// Numbers whole keys from 0, in rising order, and returns the key of each code. That takes a table
/// of their range, so it gives up and returns nothing if that is several times the rows.
std::vector<std::int64_t> code_integers(const std::int64_t* keys, Index rows, std::int32_t* codes,
                                        const Execution& execution = {});

/// For each effect, a matrix of its levels by the columns of Z, stored by rows.
using LevelTables = std::vector<std::vector<double>>;

struct LevelSums {
  LevelTables sums;              ///< D'WZ.
  std::vector<double> squares;   ///< The diagonal of Z'WZ.
  std::vector<double> rounding;  ///< Of Z's columns, which the demeaned sums' State should keep.
};

struct Effects {
  LevelTables values;  ///< A.
  /// For each column, a bound on the weighted length of the error in DA. With three effects or more
  /// it is found with a random vector, and has a chance of about 1e-6 to be too low.
  std::vector<double> errors;
};

/// The levels of two effects fall into sets that share no row. Each level has its set's number, or
/// -1 if it has no row.
struct Components {
  Index count = 0;
  std::vector<std::int32_t> first;
  std::vector<std::int32_t> second;
};

struct GraphOptions {
  /// One a row, finite and not negative. A row of weight 0 is absent.
  const double* weights = nullptr;
  /// Not 0 for a row that stands for several, as under frequency weights, and so is no singleton.
  const std::uint8_t* repeated = nullptr;
  Execution execution = {};
};

/// Which levels meet in a row. It keeps 4 bytes a row for each effect but one, and the weights.
/// Rows that are alone in a level are *singletons*: they are dropped, repeatedly.
class EffectGraph {
 public:
  /// Throws std::invalid_argument for a code or a weight that is out of range.
  EffectGraph(const EffectCodes& codes, const std::vector<Index>& levels, Index rows,
              const GraphOptions& options = {});
  EffectGraph(EffectGraph&&) noexcept;
  EffectGraph& operator=(EffectGraph&&) noexcept;
  ~EffectGraph();

  [[nodiscard]] Index singletons() const;
  /// Of each level's rows. It is 0 for a level that is dropped, and so are all rows that have one.
  [[nodiscard]] const std::vector<double>& weights(Index effect) const;
  [[nodiscard]] Components components(Index first, Index second) const;

  /// The rank of the dummies. With three effects or more it takes a solve, unless one has been
  /// made. It can be too high only where the effects depend on each other three at a time, and
  /// finding out how would take a dense matrix of over a thousand levels.
  Index rank(const Execution& execution = {});

  /// Empty, unless `rank` has found that the effects depend on each other three at a time. Then
  /// each level has a number, and a sum of one level of each effect is known only if their numbers
  /// add up to a multiple of `checksum_modulus`.
  [[nodiscard]] const std::vector<std::vector<std::uint32_t>>& checksums() const;
  static constexpr std::uint32_t checksum_modulus = 4294967291;

  /// The sums are of the rows that are not dropped. An iteration that fails shows in the errors.
  /// What it prepares is kept for the next call.
  Effects solve(LevelSums sums, const Execution& execution = {});

  /// The dummies' leverage, over its weight, of each of the graph's rows, given again; 0 if it is
  /// dropped. It takes a sparse factor of all effects but the largest. Throws std::invalid_argument
  /// if that is too large, which it never is for `leverage_levels` levels or fewer.
  std::vector<double> leverage(const EffectCodes& codes, Index rows,
                               const Execution& execution = {});
  /// Throws as `leverage` would for its size, without the work.
  void check_leverage(const Execution& execution = {});
  static constexpr Index leverage_levels = 10000;

 private:
  std::unique_ptr<detail::Graph> graph_;
};

/// Adds a batch to `total`, which starts empty. Throws BadValue for a value that is missing or
/// infinite in a row that is not absent, and `total` is then of no use.
void add_by_level(LevelSums& total, const Columns& x, const Columns& y, const EffectCodes& codes,
                  const std::vector<Index>& levels, const double* weights = nullptr,
                  const Execution& execution = {});

/// A borrowed matrix of levels by columns, with the codes that pick its rows.
struct Subtrahend {
  const double* values;
  Index levels;
  const std::int32_t* codes;
};

/// Writes Z less each subtrahend, column after column, and NaN in the absent rows. With
/// `compensated`, only the result is rounded.
void demean(const Columns& x, const Columns& y, const std::vector<Subtrahend>& subtrahends,
            bool compensated, double* out, const Execution& execution = {});

/// Whether errors of these lengths in the demeaned columns leave their fit 11 digits.
bool accurate(const Accumulator& demeaned, const Absorbed& absorbed,
              const Execution& execution = {});

/// Throws std::invalid_argument if the errors are too large even after step 4.
void require_converged(const Absorbed& absorbed);

struct AbsorbedFit {
  /// The demeaned [X, Y], column after column, with NaN in the rows that were dropped. A second
  /// pass reads these, under Missing::drop.
  std::vector<double> demeaned;
  Accumulator sums;
  /// For SolveOptions and InferenceOptions, without an intercept. For clustered errors, set its
  /// `nested` to `parameters` less the rank of the effects that are not nested, or less 1.
  Absorbed absorbed;
  LevelTables effects;
  EffectGraph graph;
};

AbsorbedFit fit_absorbed(const Columns& x, const Columns& y, const EffectCodes& codes,
                         const std::vector<Index>& levels, const GraphOptions& options = {});

}  // namespace gramian
