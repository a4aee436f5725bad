#include "gramian/diagnostics.hpp"

#include <cmath>
#include <stdexcept>

#include "inference/basis.hpp"
#include "inference/second_pass.hpp"
#include "rows/pass.hpp"

namespace gramian {
namespace detail {
namespace {

/// A row's variances come from plain arithmetic, in which less than this share of the classical
/// one cannot be told from zero.
constexpr double least_share = 1e-13;

/// With a = a row's coordinates, its prediction has the variance sigma^2 a'Va. A new observation of
/// weight w adds sigma^2 / w.
class Intervals {
 public:
  Intervals(const Inference& fit, const Batch& batch, Interval kind, double multiplier,
            const std::vector<Covariance>& covariances, const Execution& execution)
      : basis_(fit.basis()),
        fit_(fit.equations()),
        covariances_(covariances),
        evaluator_(basis_.sums, batch),
        kind_(kind),
        multiplier_(multiplier),
        places_(basis_.size()) {
    for (Index t = 0; t < basis_.sums.targets; ++t) {
      const double length = std::sqrt(raw_squares(basis_.sums, basis_.size() + t));
      predictions_.push_back(evaluator_.add(basis_.prediction(t), length));
    }
    // Classical intervals need the coordinates of the aliased columns only.
    for (Index k = 0; k < basis_.size(); ++k) {
      if (covariances.empty() && (k == 0 || basis_.kept(k))) continue;
      places_[k] = static_cast<std::int32_t>(evaluator_.add(basis_.columns[k], basis_.length(k)));
    }
    leverage_ = Leverage::prepare(fit_, batch, evaluator_, execution);
  }

  [[nodiscard]] const Evaluator& evaluator() const { return evaluator_; }

  void write(Block& block, Index first, Index rows, double* out) const {
    evaluator_.read(block, first, rows);
    double* classical = leverage_->complete(evaluator_, block);
    const double mean_weight = basis_.sums.high[0] / static_cast<double>(basis_.sums.rows);
    for (const Basis::Aliased& aliased : basis_.aliased) {
      // The data say nothing of a row that breaks a dependence by more than rounding.
      const double* excess = block.column(places_[aliased.column]);
      for (Index i = 0; i < rows; ++i) {
        const double noise = aliased.tolerance * std::sqrt(classical[i] + 1 / mean_weight);
        if (std::abs(excess[i]) > noise) classical[i] = not_a_number;
      }
    }
    const double* w = fit_.frequency ? block.column(0) : SecondPass::weights(block);
    const double unit = fit_.frequency || block.weights() != nullptr ? 1 : 1 / mean_weight;
    const double own = kind_ == Interval::prediction ? unit : 0;
    const Index targets = basis_.sums.targets;
    for (Index t = 0; t < targets; ++t) {
      const bool robust =
          !covariances_.empty() && fit_.sigma(t) > 0 && !covariances_[t].high.empty();
      const std::vector<double> sandwich =
          robust ? variances(covariances_[t], classical, block) : std::vector<double>();
      const double* variance = robust ? sandwich.data() : classical;
      const double* predicted = block.column(predictions_[t]);
      const double scale = multiplier_ * fit_.sigma(t);
      double* ends = out + 2 * (first * targets + t);
      for (Index i = 0; i < rows; ++i, ends += 2 * targets) {
        // An absent row gets 0 / 0.
        const double half = scale * std::sqrt(variance[i] + own * block.column(0)[i] / w[i]);
        ends[0] = predicted[i] - half;
        ends[1] = predicted[i] + half;
      }
    }
  }

 private:
  /// a'Va for each row, of a packed V. It is 0 if V is empty.
  [[nodiscard]] std::vector<double> quadratic(const std::vector<double>& v, Block& block) const {
    std::vector<double> total(block.rows());
    const Buffer before(column_stride);  // The sum of V(k, j) a(j) for j < k.
    for (Index k = 0; k < basis_.size() && !v.empty(); ++k) {
      const Combination terms{places_.data(), &v[row_start(k)], k, {0, 0}};
      kernels().combine(block.column(0), block.rows(), terms, false, before.data(), block.ahead());
      const double* a = block.column(places_[k]);
      const double diagonal = v[packed(k, k)];
      for (Index i = 0; i < block.rows(); ++i)
        total[i] += a[i] * (2 * before.data()[i] + diagonal * a[i]);
    }
    return total;
  }

  /// NaN for the reasons that a coefficient's error can be.
  [[nodiscard]] std::vector<double> variances(const Covariance& covariance, const double* classical,
                                              Block& block) const {
    std::vector<double> found = quadratic(covariance.high, block);
    const std::vector<double> unit_leverage = quadratic(covariance.pinned_high, block);
    for (Index i = 0; i < block.rows(); ++i) {
      const double least = least_share * classical[i];
      if (!(found[i] >= least) || unit_leverage[i] > least) found[i] = not_a_number;
    }
    return found;
  }

  const Basis& basis_;
  const Equations& fit_;
  const std::vector<Covariance>& covariances_;
  Evaluator evaluator_;
  Interval kind_;
  double multiplier_;
  std::shared_ptr<const Leverage> leverage_;
  /// Where a block holds each target's predictions, and each coordinate.
  std::vector<Index> predictions_;
  std::vector<std::int32_t> places_;
};

void write_influence(const Equations& fit, const SecondPass& pass, const Block& block, Index first,
                     Influence& out) {
  const Index targets = fit.sums.targets;
  const double df = fit.df.residual();
  const double* w = SecondPass::weights(block);
  for (Index t = 0; t < targets; ++t) {
    const double sigma = fit.sigma(t) > 0 ? fit.sigma(t) : not_a_number;
    for (Index i = 0; i < block.rows(); ++i) {
      if (w[i] == 0) continue;
      const Index k = (first + i) * targets + t;
      const double leverage = out.leverage[first + i] = pass.leverage(block)[i];
      const double residual = out.residual[k] = pass.residuals(block, t)[i];
      const double rest = 1 - leverage < Leverage::unit_tolerance ? not_a_number : 1 - leverage;
      const double r = residual / sigma * std::sqrt((fit.frequency ? 1 : w[i]) / rest);
      out.standardized[k] = r;
      // The other rows may fit exactly, and then rounding can leave them less than nothing.
      const double others = r * r > df ? 0 : df - r * r;
      out.studentized[k] = df > 1 ? r * std::sqrt((df - 1) / others) : not_a_number;
      out.cooks_distance[k] = r * r * leverage / (rest * fit.df.parameters);
    }
  }
}

}  // namespace
}  // namespace detail

using namespace detail;

void predict_interval(const Inference& fit, const Columns& x, Interval kind, double multiplier,
                      double* out, const AddOptions& options,
                      const std::vector<Covariance>& covariances) {
  const Batch batch(x, nullptr, options.weights, options.missing);
  require_columns(fit.equations(), batch);
  if (!covariances.empty() && covariances.size() != fit.equations().rss.size()) {
    throw std::invalid_argument("there must be one covariance a target, or none");
  }
  for (const Covariance& covariance : covariances) {
    if (fit.df(covariance) <= 0) multiplier = not_a_number;
  }
  const Intervals intervals(fit, batch, kind, multiplier, covariances, options.execution);
  const Segments segments =
      Segments::for_sums(batch.rows, intervals.evaluator().cycles_per_row(), 0);
  for_segments(
      segments, options.execution, [&] { return intervals.evaluator().block(); },
      [&](Block& block, Index k) {
        for_blocks(segments.first(k), segments.last(k),
                   [&](Index first, Index rows) { intervals.write(block, first, rows, out); });
      });
}

Influence& Influence::add(const Inference& fit, const Columns& x, const Columns& y,
                          const AddOptions& options, const double* absorbed_leverage) {
  const Batch batch(x, &y, options.weights, options.missing);
  require_columns(fit.equations(), batch);
  if (batch.rows == 0) return *this;
  const SecondPass pass(fit.equations(), batch, true, false, options.execution, absorbed_leverage);
  const auto before = static_cast<Index>(leverage.size());
  const auto resize = [&](Index rows) {
    leverage.resize(rows, not_a_number);
    for (auto* values : {&residual, &standardized, &studentized, &cooks_distance}) {
      values->resize(rows * batch.targets, not_a_number);
    }
  };
  const auto sum = [&](Block& block, Index from, Index to) {
    Tally part;
    for_blocks(from, to, [&](Index first, Index rows) {
      pass.read(block, first, rows, part);
      write_influence(fit.equations(), pass, block, before + first, *this);
    });
    return part;
  };
  try {
    resize(before + batch.rows);
    add_tally(tally,
              sum_segments(
                  Segments::for_sums(batch.rows, 20 + pass.evaluator().cycles_per_row(), 0),
                  options.execution, [&] { return pass.evaluator().block(); }, sum, add_tally));
  } catch (...) {
    resize(before);
    throw;
  }
  return *this;
}

void Influence::verify(const Inference& fit) const { verify_tally(fit.equations(), tally); }

}  // namespace gramian
