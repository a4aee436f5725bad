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

std::vector<Index> counting(Index size) {
  std::vector<Index> numbers(size);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

Dual::Dual(const WideRows& data, std::vector<Index> chosen, std::vector<double> weights,
           double alpha, const Execution& execution)
    : data_(data),
      chosen_(std::move(chosen)),
      weights_(std::move(weights)),
      alpha_(alpha),
      added_(data.intercept ? typical_entry() / static_cast<double>(size()) : 0),
      scale_(scales()),
      factor_(
          size(), [&](Index i, Index j) { return entry(i, j); }, least_pivot, execution),
      inverse_norm_(factor_.inverse_norm()) {
  if (!data.intercept) return;
  of_ones_.assign(size(), 1);
  apply_inverse(of_ones_);
  ones_total_ = std::accumulate(of_ones_.begin(), of_ones_.end(), 0.0);
}

Dual::Dual(const WideRows& data, double alpha, const Execution& execution)
    : Dual(data, counting(data.rows()), data.present.weights, alpha, execution) {}

double Dual::own_entry(Index i) const {
  return data_.gram[packed(chosen_[i], chosen_[i])] + alpha_ / weights_[i];
}

double Dual::entry(Index i, Index j) const {
  if (i == j) return scale_[i] > 0 ? 1 : 0;
  return (data_.gram[row_start(chosen_[i]) + chosen_[j]] + added_) * scale_[i] * scale_[j];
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
  using Vector = Eigen::VectorXd;
  const double norm = largest_eigenvalue(size(), [&](std::vector<double>& values) {
    Eigen::Map<Vector> product(values.data(), size());
    const Vector x = product;
    Vector half = Vector::Zero(size());  // L'x.
    const auto row = [&](Index i) { return Eigen::Map<const Vector>(factor_.row(i), i + 1); };
    for (Index i = 0; i < size(); ++i) half.head(i + 1) += x[i] * row(i);
    for (Index i = 0; i < size(); ++i) product[i] = row(i).dot(half.head(i + 1));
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

double Dual::solve(std::vector<double>& y, double total) const {
  apply_inverse(y);
  if (!data_.intercept) return 0;
  const double b = std::accumulate(y.begin(), y.end(), -total) / ones_total_;
  for (Index i = 0; i < size(); ++i) y[i] -= b * of_ones_[i];
  return b + added_ * total;
}

}  // namespace gramian::detail
