#include "solve/dual.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "linalg/power_method.hpp"

namespace gramian::detail {
namespace {

/// A row with a smaller pivot is left out. Rounding gives one that repeats another far less.
constexpr double least_pivot = 1e-12;
/// Down to this eigenvalue, as in the plain pass, a solution may do without refinement.
constexpr double plain_eigenvalue = 1.0 / 2048;

std::vector<Index> counting(Index size) {
  std::vector<Index> numbers(size);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

Dual::Dual(const WideRows& data, std::vector<Index> chosen, std::vector<double> weights,
           double alpha, const Execution& execution, const std::vector<double>* gram)
    : data_(data),
      gram_(gram != nullptr ? *gram : data.gram(execution)),
      chosen_(std::move(chosen)),
      weights_(std::move(weights)),
      alpha_(alpha),
      added_(data.intercept ? typical_entry() / static_cast<double>(size()) : 0),
      scale_(scales()),
      factor_(
          size(),
          [&](Index i, Index j) {
            if (i == j) return scale_[i] > 0 ? 1.0 : 0.0;
            return (gram_[row_start(chosen_[i]) + chosen_[j]] + added_) * scale_[i] * scale_[j];
          },
          least_pivot, execution),
      inverse_norm_(factor_.inverse_norm()) {
  if (!data.intercept) return;
  of_ones_.assign(size(), 1);
  apply_inverse(of_ones_);
  ones_total_ = std::accumulate(of_ones_.begin(), of_ones_.end(), 0.0);
}

Dual::Dual(const WideRows& data, double alpha, const Execution& execution,
           const std::vector<double>* gram)
    : Dual(data, counting(data.rows()), data.present.weights, alpha, execution, gram) {}

double Dual::own_entry(Index i) const {
  return gram_[packed(chosen_[i], chosen_[i])] + alpha_ / weights_[i];
}

double Dual::typical_entry() const {
  std::vector<double> diagonal(size());
  for (Index i = 0; i < size(); ++i) diagonal[i] = own_entry(i);
  std::nth_element(diagonal.begin(), diagonal.begin() + size() / 2, diagonal.end());
  return diagonal[size() / 2];
}

std::vector<double> Dual::scales() const {
  std::vector<double> scale(size());
  for (Index i = 0; i < size(); ++i) {
    const double squares = own_entry(i) + added_;
    scale[i] = squares > 0 ? 1 / std::sqrt(squares) : 0;
  }
  return scale;
}

bool Dual::has_rank(Index rank, double least, bool settled) const {
  // The squared length of the input's rounding in a combination of the scaled rows that has unit
  // length. A ridge makes it harmless.
  double rounding = 0;
  for (Index i = 0; i < size(); ++i) {
    if (factor_.skipped(i)) continue;
    --rank;
    if (alpha_ > 0 || (settled && data_.coarse())) continue;
    const double own = data_.center_rounding * scale_[i] * scale_[i];
    rounding =
        data_.coarse() ? std::max(rounding, own + data_.coarsest * data_.coarsest) : rounding + own;
  }
  return rank == 0 && (!data_.intercept || ones_total_ > 0) &&
         inverse_norm_ * std::max(least, 16 * rounding) <= 1;
}

double Dual::squared_condition() const {
  using Values = Eigen::Map<const Eigen::VectorXd>;
  const double norm = largest_eigenvalue(size(), [&](std::vector<double>& x) {
    Eigen::VectorXd half = Eigen::VectorXd::Zero(size());  // L'x.
    const auto row = [&](Index i) { return Values(factor_.row(i), i + 1); };
    for (Index i = 0; i < size(); ++i) half.head(i + 1) += x[i] * row(i);
    for (Index i = 0; i < size(); ++i) x[i] = row(i).dot(half.head(i + 1));
  });
  return std::max(1.0, norm * inverse_norm_);
}

double Dual::length(const std::vector<double>& a) const {
  Eigen::VectorXd scaled(size());
  for (Index i = 0; i < size(); ++i) scaled[i] = scale_[i] > 0 ? a[i] / scale_[i] : 0;
  return scaled.stableNorm();
}

void Dual::apply_inverse(std::vector<double>& x) const {
  for (Index i = 0; i < size(); ++i) x[i] *= scale_[i];
  factor_.solve(x.data());
  for (Index i = 0; i < size(); ++i) x[i] *= scale_[i];
}

Dual::Solved Dual::solve(std::vector<double>& y, double total, bool /*correction*/,
                         const Execution& /*execution*/) const {
  apply_inverse(y);
  const double b = data_.intercept ? std::accumulate(y.begin(), y.end(), -total) / ones_total_ : 0;
  for (Index i = 0; i < size() && data_.intercept; ++i) y[i] -= b * of_ones_[i];
  // Each scaled entry is off by a few roundings, and |Z'a|^2 is at most a's quadratic form.
  const double error = 0x1p-52 * std::sqrt(static_cast<double>(size()) * inverse_norm_) * length(y);
  return {b + added_ * total, inverse_norm_ * plain_eigenvalue <= 1 ? error : HUGE_VAL};
}

}  // namespace gramian::detail
