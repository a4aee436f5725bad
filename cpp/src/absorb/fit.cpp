#include <algorithm>
#include <cmath>
#include <numeric>

#include "absorb/graph.hpp"
#include "linalg/gram.hpp"

namespace gramian {
namespace {

/// A column may count as aliased under errors of up to this share of its length.
constexpr double aliased_share = 1e-12;
/// After a correction, errors beyond this share of a column's length are a failure.
constexpr double refused_share = 1e-7;

Accumulator with_rounding(const Accumulator& demeaned, const std::vector<double>& rounding) {
  State state = demeaned.state();
  state.rounding.resize(1);
  state.rounding.insert(state.rounding.end(), rounding.begin(), rounding.end());
  return Accumulator(std::move(state));
}

}  // namespace

bool accurate(const Accumulator& demeaned, const Absorbed& absorbed, const Execution& execution) {
  SolveOptions options;
  options.fit_intercept = false;
  options.collinear = Collinear::drop;
  options.execution = execution;
  options.absorbed = absorbed;
  const Solution fit = solve(demeaned, options);
  const auto length = [&](Index j) {
    return std::sqrt(detail::raw_squares(demeaned.state(), 1 + j));
  };
  const double share = detail::accepted_share(demeaned.rows());
  std::vector<bool> aliased(fit.features);
  for (const Index j : fit.aliased) aliased[j] = true;
  for (Index j = 0; j < fit.features; ++j) {
    // An aliased column must be so by its own rounding, and not by a loose bound on the solver's.
    const double allowed =
        aliased[j] ? aliased_share * absorbed.lengths[j] : share * length(j) / fit.condition;
    if (absorbed.errors[j] > allowed) return false;
  }
  for (Index t = 0; t < fit.targets; ++t) {
    double error = absorbed.errors[fit.features + t];
    for (Index j = 0; j < fit.features; ++j) {
      error += std::abs(fit.coef[t * fit.features + j]) * absorbed.errors[j];
    }
    if (error > share * std::sqrt(fit.rss[t])) return false;
  }
  return true;
}

void require_converged(const Absorbed& absorbed) {
  for (std::size_t j = 0; j < absorbed.errors.size(); ++j) {
    if (!(absorbed.errors[j] <= refused_share * absorbed.lengths.at(j))) detail::refuse_effects();
  }
}

AbsorbedFit fit_absorbed(const Columns& x, const Columns& y, const EffectCodes& codes,
                         const std::vector<Index>& levels, const GraphOptions& options) {
  const Index rows = x.rows();
  const Execution& execution = options.execution;
  AbsorbedFit fit{{}, Accumulator(x.cols(), y.cols()), {}, {}, {codes, levels, rows, options}};
  std::vector<Index> every(codes.size());
  std::iota(every.begin(), every.end(), 0);

  std::vector<double> weights(rows, 1);
  if (options.weights != nullptr) weights.assign(options.weights, options.weights + rows);
  std::vector<std::int32_t> kept(codes[0], codes[0] + rows);
  for (const Index k : every) {
    const std::vector<double>& own = fit.graph.weights(k);
    for (Index i = 0; i < rows; ++i) {
      if (codes[k][i] < 0 || own[codes[k][i]] == 0 || weights[i] == 0) kept[i] = -1, weights[i] = 0;
    }
  }
  EffectCodes kept_codes = codes;
  kept_codes[0] = kept.data();
  const AddOptions adding{view(weights), Missing::raise, execution, true};

  fit.demeaned.resize(rows * (x.cols() + y.cols()));
  const View x_less = view(fit.demeaned.data(), rows, x.cols(), 1, rows);
  const View y_less = view(fit.demeaned.data() + rows * x.cols(), rows, y.cols(), 1, rows);
  std::vector<Subtrahend> subtrahends;
  std::vector<double> rounding;
  const auto take_off = [&](LevelSums sums, bool correcting) {
    Effects found = fit.graph.solve(std::move(sums), execution);
    for (const Index k : every)
      subtrahends.push_back({found.values[k].data(), levels[k], kept_codes[k]});
    demean(x, y, subtrahends, correcting, fit.demeaned.data(), execution);
    fit.sums = with_rounding(Accumulator(x.cols(), y.cols()).add(x_less, y_less, adding), rounding);
    fit.absorbed.errors = found.errors;
    return std::move(found.values);
  };

  const auto sum_by_level = [&](const Columns& features, const Columns& targets) {
    LevelSums sums;
    add_by_level(sums, features, targets, kept_codes, levels, options.weights, execution);
    return sums;
  };
  LevelSums sums = sum_by_level(x, y);
  rounding = sums.rounding;
  for (const double squares : sums.squares) fit.absorbed.lengths.push_back(std::sqrt(squares));
  fit.absorbed.tss = solve(Accumulator(0, y.cols()).add(Columns(rows), y, adding)).tss;
  fit.effects = take_off(std::move(sums), false);
  fit.absorbed.parameters = static_cast<double>(fit.graph.rank(execution));
  if (accurate(fit.sums, fit.absorbed, execution)) return fit;

  demean(x, y, subtrahends, true, fit.demeaned.data(), execution);
  const LevelTables corrections = take_off(sum_by_level(x_less, y_less), true);
  require_converged(fit.absorbed);
  for (const Index k : every) {
    for (std::size_t e = 0; e < corrections[k].size(); ++e) fit.effects[k][e] += corrections[k][e];
  }
  return fit;
}

}  // namespace gramian
