// The meat under Bartlett's weights, at a cost that does not depend on the lags. Two periods that
// lie l apart share max(0, span - l) windows of span = lags + 1 periods. So with m(t) the sum of
// the scores in the window that ends at period t,
//
//   sum over t and u of max(0, 1 - |t - u| / span) s(t) s(u)'  =  sum over t of m(t) m(t)' / span,
//
// and m is a running sum: a score enters at its own period and leaves `span` periods later.
#pragma once

#include <cstdint>
#include <vector>

#include "inference/score_reader.hpp"

namespace gramian::detail {

/// For each target, the Gram matrix of [1, m] with a shift.
using WindowProducts = std::vector<State>;

/// The sum of m m', packed.
DDVector meat_of(const State& windows);

/// The scores of all targets, side by side, at a time.
struct ScoreAt {
  std::int64_t time;
  std::int64_t unit;
  const double* scores;
};

/// Of scores whose times count periods and do not fall. Their units play no part.
WindowProducts products_of_held(const Equations& fit, const std::vector<ScoreAt>& held, Index span,
                                const Execution& execution);

/// Of a batch whose rows are the periods. It writes their `tally`.
WindowProducts products_of_series(const Equations& fit, const Batch& batch, Index span,
                                  Tally& tally, const Execution& execution);

/// Of a table that has the scores of all targets, side by side, for each of some periods.
WindowProducts products_of_table(const Equations& fit, const double* scores, Index periods,
                                 Index span, const Execution& execution);

}  // namespace gramian::detail
