#include "gramian/diagnostics.hpp"

#include <cmath>
#include <limits>

#include "inference/second_pass.hpp"
#include "rows/pass.hpp"

namespace gramian {
namespace detail {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

class Intervals {
 public:
  Intervals(const Basis& basis, const Batch& batch, Interval kind, double multiplier,
            const Execution& execution)
      : basis_(basis), forms_(basis.sums, batch), kind_(kind) {
    for (Index t = 0; t < basis.sums.targets; ++t) {
      const double length = std::sqrt(raw_squares(basis.sums, basis.size() + t));
      fitted_.push_back(forms_.add(basis.prediction(t), length));
      reach_.push_back(multiplier * basis.sigma(t));
    }
    for (const Basis::Open& open : basis.open) {
      open_.push_back(forms_.add(basis.columns[open.column], HUGE_VAL));
    }
    leverage_ = Leverage::prepare(basis, batch, forms_, execution);
  }

  [[nodiscard]] const Forms& forms() const { return forms_; }

  void write(Block& block, Index first, Index rows, double* out) const {
    forms_.read(block, first, rows);
    double* variance = leverage_->complete(forms_, block);
    const double unit = static_cast<double>(basis_.sums.rows) / basis_.sums.high[0];
    for (std::size_t k = 0; k < open_.size(); ++k) {
      // A row that breaks a dependence by more than rounding has no one prediction.
      const double* excess = block.column(open_[k]);
      for (Index i = 0; i < rows; ++i) {
        if (std::abs(excess[i]) > basis_.open[k].reach * std::sqrt(variance[i] + unit)) {
          variance[i] = nan;
        }
      }
    }
    const double* w = basis_.frequency ? block.column(0) : SecondPass::weights(block);
    const double own = kind_ == Interval::prediction ? 1 : 0;
    for (Index i = 0; i < rows; ++i) {
      // An absent row gets 0 / 0.
      variance[i] = std::sqrt(variance[i] + own * block.column(0)[i] / w[i]);
    }
    const Index targets = basis_.sums.targets;
    for (Index t = 0; t < targets; ++t) {
      const double* fitted = block.column(fitted_[t]);
      double* ends = out + 2 * (first * targets + t);
      for (Index i = 0; i < rows; ++i, ends += 2 * targets) {
        ends[0] = fitted[i] - reach_[t] * variance[i];
        ends[1] = fitted[i] + reach_[t] * variance[i];
      }
    }
  }

 private:
  const Basis& basis_;
  Forms forms_;
  Interval kind_;
  std::shared_ptr<const Leverage> leverage_;
  std::vector<Index> fitted_;
  std::vector<double> reach_;
  std::vector<Index> open_;
};

void write_influence(const Basis& basis, const SecondPass& pass, const Block& block, Index first,
                     Influence& out) {
  const Index targets = basis.sums.targets;
  const double df = basis.df_resid();
  const double* w = SecondPass::weights(block);
  for (Index t = 0; t < targets; ++t) {
    const double sigma = basis.sigma(t) > 0 ? basis.sigma(t) : nan;
    for (Index i = 0; i < block.rows(); ++i) {
      if (w[i] == 0) continue;
      const Index k = (first + i) * targets + t;
      const double leverage = out.leverage[first + i] = pass.leverage(block)[i];
      const double residual = out.residual[k] = pass.residuals(block, t)[i];
      const double rest = 1 - leverage < Leverage::least_rest ? nan : 1 - leverage;
      const double r = residual / sigma * std::sqrt((basis.frequency ? 1 : w[i]) / rest);
      out.standardized[k] = r;
      // The other rows may fit exactly, and then rounding can leave them less than nothing.
      const double others = r * r > df ? 0 : df - r * r;
      out.studentized[k] = df > 1 ? r * std::sqrt((df - 1) / others) : nan;
      out.cooks_distance[k] = r * r * leverage / (rest * static_cast<double>(basis.rank));
    }
  }
}

}  // namespace
}  // namespace detail

using namespace detail;

void predict_interval(const Inference& fit, const Columns& x, Interval kind, double multiplier,
                      double* out, const AddOptions& options) {
  const Batch batch(x, nullptr, options.weights, options.missing);
  require_columns(fit.basis(), batch);
  const Intervals intervals(fit.basis(), batch, kind, multiplier, options.execution);
  const Segments segments = Segments::for_sums(batch.rows, intervals.forms().cycles_per_row(), 0);
  for_segments(
      segments, options.execution, [&] { return intervals.forms().block(); },
      [&](Block& block, Index k) {
        for_blocks(segments.first(k), segments.last(k),
                   [&](Index first, Index rows) { intervals.write(block, first, rows, out); });
      });
}

Influence& Influence::add(const Inference& fit, const Columns& x, const Columns& y,
                          const AddOptions& options) {
  const Basis& basis = fit.basis();
  const Batch batch(x, &y, options.weights, options.missing);
  require_columns(basis, batch);
  if (batch.rows == 0) return *this;
  const SecondPass pass(basis, batch, true, false, options.execution);
  const auto before = static_cast<Index>(leverage.size());
  const auto resize = [&](Index rows) {
    leverage.resize(rows, detail::nan);
    for (auto* values : {&residual, &standardized, &studentized, &cooks_distance}) {
      values->resize(rows * batch.targets, detail::nan);
    }
  };
  const auto sum = [&](Block& block, Index from, Index to) {
    Tally part;
    for_blocks(from, to, [&](Index first, Index rows) {
      pass.read(block, first, rows, part);
      write_influence(basis, pass, block, before + first, *this);
    });
    return part;
  };
  try {
    resize(before + batch.rows);
    add_tally(tally, sum_segments(
                         Segments::for_sums(batch.rows, 20 + pass.forms().cycles_per_row(), 0),
                         options.execution, [&] { return pass.forms().block(); }, sum, add_tally));
  } catch (...) {
    resize(before);
    throw;
  }
  return *this;
}

void Influence::verify(const Inference& fit) const { verify_tally(fit.basis(), tally); }

}  // namespace gramian
