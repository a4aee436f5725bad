// The tally holds the weighted products of the ones, a probe that mixes all features, and each
// target's residual. The fit's sums give the same products, so other rows show in them.
#include "inference/second_pass.hpp"

#include <cmath>
#include <stdexcept>
#include <string>

namespace gramian::detail {
namespace {

/// Products may differ by this share of their factors' lengths: the sums' promise, with a margin.
constexpr double tolerance = 1e-9;
/// The root of the sums' relative error, with a margin for the rows' and for merges.
constexpr double arithmetic_noise = 0x1p-44;
constexpr double golden_ratio = 1.618033988749895;
/// Those of the ones and the probe, and then as many for each residual.
constexpr Index products_each = 3;

/// Every feature at about unit length, and no two alike.
Form probe_of(const Basis& basis) {
  const State& sums = basis.sums;
  Form probe(basis.size());
  for (Index j = 1; j < basis.size(); ++j) {
    double squares = entry(sums, j, j).high;
    if (!(squares > 0)) squares = raw_squares(sums, j);
    if (!(squares > 0)) squares = sums.high[0];
    probe.high[j] =
        (0.5 + std::fmod(golden_ratio * static_cast<double>(j), 1)) / std::sqrt(squares);
  }
  return probe;
}

double probe_length(const Basis& basis) { return std::sqrt(static_cast<double>(basis.size())); }

/// A residual's length, or the least against which the sums' noise is within the tolerance.
double residual_length(const Basis& basis, const Form& residual, Index target) {
  double terms = 0;
  for (Index j = 0; j < residual.size(); ++j) {
    terms += std::abs(residual.high[j]) * std::sqrt(std::abs(entry(basis.sums, j, j).high));
  }
  const Index y = basis.size() + target;
  terms += arithmetic_noise * std::sqrt(raw_squares(basis.sums, y));
  return std::sqrt(basis.rss[target]) + arithmetic_noise / std::sqrt(tolerance) * terms;
}

[[noreturn]] void refuse(const std::string& cause) {
  throw std::invalid_argument("these are not the rows that were fitted: " + cause);
}

}  // namespace

void require_columns(const Basis& basis, const Batch& batch) {
  const auto require = [](const char* name, Index given, Index fitted) {
    if (given == fitted) return;
    throw std::invalid_argument(name + (" has " + std::to_string(given)) +
                                " columns, but the fit has " + std::to_string(fitted));
  };
  require("x", batch.features, basis.sums.features);
  if (batch.targets > 0) require("y", batch.targets, basis.sums.targets);
}

void add_tally(Tally& total, const Tally& part) {
  if (total.sums.empty()) total.sums.resize(part.sums.size());
  for (std::size_t k = 0; k < part.sums.size(); ++k) total.sums.at(k) += part.sums[k];
  total.rows += part.rows;
}

void verify_tally(const Basis& basis, const Tally& tally) {
  const State& sums = basis.sums;
  if (tally.rows != sums.rows) {
    refuse("there are " + std::to_string(tally.rows) + " of them, and the fit has " +
           std::to_string(sums.rows));
  }
  if (static_cast<Index>(tally.sums.size()) != products_each * (1 + sums.targets)) {
    refuse("they have other targets");
  }
  struct Sized {
    Form form;
    double length;
  };
  const auto differs = [&](Index k, const Sized& shorter, const Sized& longer) {
    const double expected = dot(shorter.form, multiply(gram_from(sums), longer.form)).high;
    return !(std::abs(tally.sums[k] - expected) <= tolerance * shorter.length * longer.length);
  };
  const Sized ones{basis.columns[0], std::sqrt(sums.high[0])};
  const Sized probe{probe_of(basis), probe_length(basis)};
  if (differs(0, ones, ones)) refuse("their weights differ");
  if (differs(1, ones, probe) || differs(2, probe, probe)) refuse("X or the weights differ");
  for (Index t = 0; t < sums.targets; ++t) {
    Sized residual{basis.residual(t), 0};
    residual.length = residual_length(basis, residual.form, t);
    const Index k = products_each * (1 + t);
    if (differs(k, ones, residual) || differs(k + 1, probe, residual) ||
        differs(k + 2, residual, residual)) {
      refuse("y differs, or is in another order than X");
    }
  }
}

SecondPass::SecondPass(const Basis& basis, const Batch& batch, bool leverage, bool raw,
                       const Execution& execution)
    : basis_(basis),
      forms_(basis.sums, batch, raw),
      probe_(forms_.add(probe_of(basis), probe_length(basis))) {
  if (batch.targets == 0) throw std::invalid_argument("y has no columns");
  for (Index t = 0; t < batch.targets; ++t) {
    const Form residual = basis.residual(t);
    forms_.add(residual, residual_length(basis, residual, t));
  }
  if (leverage) leverage_ = Leverage::prepare(basis, batch, forms_, execution);
}

void SecondPass::read(Block& block, Index first, Index rows, Tally& tally) const {
  forms_.read(block, first, rows);
  const double* w = weights(block);
  if (leverage_) {
    double* own = leverage_->complete(forms_, block);
    for (Index i = 0; i < rows && !basis_.frequency; ++i) own[i] *= w[i];
  }

  State counts;
  block.count_into(counts);
  tally.rows += counts.rows;
  const Index targets = basis_.sums.targets;
  for (Index i = 0; i < rows && counts.rows < rows; ++i) {
    for (Index k = 0; k <= targets && w[i] == 0; ++k) block.column(probe_ + k)[i] = 0;
  }
  tally.sums.resize(products_each * (1 + targets));
  const double* probe = block.column(probe_);
  for (Index t = 0; t < targets; ++t) {
    const double* residual = residuals(block, t);
    double sums[2 * products_each] = {};  // NOLINT(*-avoid-c-arrays)
    for (Index i = 0; i < rows; ++i) {
      const double by_probe = w[i] * probe[i];
      const double by_residual = w[i] * residual[i];
      sums[0] += w[i];
      sums[1] += by_probe;
      sums[2] += by_probe * probe[i];
      sums[3] += by_residual;
      sums[4] += by_residual * probe[i];
      sums[5] += by_residual * residual[i];
    }
    for (Index k = 0; k < products_each; ++k) {
      if (t == 0) tally.sums[k] += sums[k];
      tally.sums[products_each * (1 + t) + k] += sums[products_each + k];
    }
  }
}

}  // namespace gramian::detail
