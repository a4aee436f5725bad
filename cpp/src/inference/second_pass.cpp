// The tally holds the weighted products of the ones, a checksum column that mixes all features, and
// each target's residual. The fit's sums give the same products, so other rows show in them.
#include "inference/second_pass.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "inference/basis.hpp"

namespace gramian::detail {
namespace {

/// Products may differ by this share of their factors' lengths: the sums' promise, with a margin.
constexpr double tolerance = 1e-9;
/// The root of the sums' relative error, with a margin for the rows' and for merges.
constexpr double tally_noise = 0x1p-44;
constexpr double golden_ratio = 1.618033988749895;
/// Those of the ones and the checksum, and then as many for each residual.
constexpr Index products_each = 3;

/// Every feature at about unit length, and no two alike.
LinearCombination checksum_of(const Equations& fit) {
  const State& sums = fit.sums;
  LinearCombination checksum(fit.size());
  for (Index j = 1; j < fit.size(); ++j) {
    double squares = entry(sums, j, j).high;
    if (!(squares > 0)) squares = raw_squares(sums, j);
    if (!(squares > 0)) squares = sums.high[0];
    checksum.high[j] =
        (0.5 + std::fmod(golden_ratio * static_cast<double>(j), 1)) / std::sqrt(squares);
  }
  return checksum;
}

/// A residual's length, or the least against which the sums' noise is within the tolerance.
double residual_length(const Equations& fit, Index target) {
  const LinearCombination& residual = fit.residuals[target];
  const Index y = fit.size() + fit.y_of(target);
  double terms = 0;
  for (Index j = 0; j < residual.size(); ++j) {
    const Index place = j < fit.size() ? j : y;
    terms += std::abs(residual.high[j]) * std::sqrt(std::abs(entry(fit.sums, place, place).high));
  }
  terms += tally_noise * std::sqrt(raw_squares(fit.sums, y));
  return std::sqrt(fit.rss[target]) + tally_noise / std::sqrt(tolerance) * terms;
}

[[noreturn]] void refuse(const std::string& cause) {
  throw std::invalid_argument("these are not the rows that were fitted: " + cause);
}

}  // namespace

void require_columns(const Equations& fit, const Batch& batch) {
  const auto require = [](const char* name, Index given, Index fitted) {
    if (given == fitted) return;
    throw std::invalid_argument(name + (" has " + std::to_string(given)) +
                                " columns, but the fit has " + std::to_string(fitted));
  };
  require("x", batch.features, fit.sums.features);
  if (batch.targets > 0) require("y", batch.targets, fit.sums.targets);
}

void add_tally(Tally& total, const Tally& part) {
  if (total.sums.empty()) total.sums.resize(part.sums.size());
  for (std::size_t k = 0; k < part.sums.size(); ++k) total.sums.at(k) += part.sums[k];
  total.rows += part.rows;
}

void verify_tally(const Equations& fit, const Tally& tally) {
  const State& sums = fit.sums;
  if (tally.rows != sums.rows) {
    refuse("there are " + std::to_string(tally.rows) + " of them, and the fit has " +
           std::to_string(sums.rows));
  }
  if (static_cast<Index>(tally.sums.size()) != products_each * (1 + fit.targets())) {
    refuse("they have other targets");
  }
  State one = of_target(sums, 0);
  using Measured = std::pair<LinearCombination, double>;  // With its length.
  const auto differs = [&](Index k, const Measured& a, const Measured& b) {
    const double expected = dot(a.first, multiply(gram_from(one), b.first)).high;
    return !(std::abs(tally.sums[k] - expected) <= tolerance * a.second * b.second);
  };
  const Measured ones{fit.bread.columns[0], std::sqrt(sums.high[0])};
  const Measured checksum{checksum_of(fit), std::sqrt(fit.size())};
  if (differs(0, ones, ones)) refuse("their weights differ");
  if (differs(1, ones, checksum) || differs(2, checksum, checksum))
    refuse("X or the weights differ");
  for (Index t = 0; t < fit.targets(); ++t) {
    copy_target(sums, fit.y_of(t), one, 0);
    const Measured residual{fit.residuals[t], residual_length(fit, t)};
    const Index k = products_each * (1 + t);
    if (differs(k, ones, residual) || differs(k + 1, checksum, residual) ||
        differs(k + 2, residual, residual)) {
      refuse("y differs, or is in another order than X");
    }
  }
}

SecondPass::SecondPass(const Equations& fit, const Batch& batch, bool leverage, bool raw,
                       const Execution& execution, const double* absorbed_leverage)
    : fit_(fit),
      evaluator_(fit.sums, batch, raw),
      absorbed_leverage_(absorbed_leverage),
      checksum_(evaluator_.add(checksum_of(fit), std::sqrt(fit.size()))) {
  if (batch.targets == 0) throw std::invalid_argument("y has no columns");
  if (leverage && fit.targets() > fit.sums.targets) {
    throw std::invalid_argument("HC2 and HC3 rest on leverage, which instruments leave undefined");
  }
  const std::vector<double>& kept = fit.bread.inverse_squares.high;
  const auto columns = std::count_if(kept.begin(), kept.end(), [](double one) { return one != 0; });
  if (leverage && absorbed_leverage == nullptr &&
      fit.df.parameters > static_cast<double>(columns)) {
    throw std::invalid_argument("pass the absorbed effects' leverage, from EffectGraph::leverage");
  }
  for (Index t = 0; t < fit.targets(); ++t)
    evaluator_.add(fit.residuals[t], residual_length(fit, t), fit.y_of(t));
  if (leverage) leverage_ = Leverage::prepare(fit, batch, evaluator_, execution);
}

void SecondPass::weigh_residuals(const Block& block) const {
  const double* w = weights(block);
  for (Index t = 0; t < fit_.targets(); ++t) {
    double* e = residuals(block, t);
    const double scale = fit_.score_scale(t);
    for (Index i = 0; i < block.rows(); ++i) e[i] *= w[i] * scale;
  }
}

void SecondPass::read(Block& block, Index first, Index rows, Tally& tally) const {
  evaluator_.read(block, first, rows);
  const double* w = weights(block);
  if (leverage_) {
    double* own = leverage_->complete(evaluator_, block);
    for (Index i = 0; i < rows && !fit_.frequency; ++i) own[i] *= w[i];
    for (Index i = 0; i < rows && absorbed_leverage_ != nullptr; ++i) {
      own[i] += absorbed_leverage_[first + i];
    }
  }

  State counts;
  block.count_into(counts);
  tally.rows += counts.rows;
  const Index targets = fit_.targets();
  for (Index i = 0; i < rows && counts.rows < rows; ++i) {
    for (Index k = 0; k <= targets && w[i] == 0; ++k) block.column(checksum_ + k)[i] = 0;
  }
  tally.sums.resize(products_each * (1 + targets));
  const double* checksum = block.column(checksum_);
  for (Index t = 0; t < targets; ++t) {
    const double* residual = residuals(block, t);
    double sums[2 * products_each] = {};  // NOLINT(*-avoid-c-arrays)
    for (Index i = 0; i < rows; ++i) {
      const double by_checksum = w[i] * checksum[i];
      const double by_residual = w[i] * residual[i];
      sums[0] += w[i];
      sums[1] += by_checksum;
      sums[2] += by_checksum * checksum[i];
      sums[3] += by_residual;
      sums[4] += by_residual * checksum[i];
      sums[5] += by_residual * residual[i];
    }
    for (Index k = 0; k < products_each; ++k) {
      if (t == 0) tally.sums[k] += sums[k];
      tally.sums[products_each * (1 + t) + k] += sums[products_each + k];
    }
  }
}

}  // namespace gramian::detail
