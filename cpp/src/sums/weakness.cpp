#include "sums/weakness.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "linalg/spare_factor.hpp"

namespace gramian::detail {
namespace {

/// The largest 1 / eigenvalue that is safe. Plain sums err by a few 1e-15 at worst, on data whose
/// roundings all lean one way; the promise is 1e-11. This limit and those on the coefficients are
/// made stricter by the sums' `error`.
constexpr double safe_inverse_norm = 2048;
/// The same for the factor by which the rounding of X'X reaches the coefficients.
constexpr double safe_gain = 1024;
/// Columns with smaller pivots get residuals; each is tried if the one before leaves too much. A
/// sample skips the first, since a residual costs less in the first pass than in a second.
constexpr std::array<double, 3> weak_pivots{2 / safe_inverse_norm, 4 / safe_inverse_norm, 1.0 / 16};
/// An error this small against a column's squares is lost in double-double anyway, once multiplied
/// by plain rounding. It lets a residual that is all rounding noise pass.
constexpr double negligible_share = 0x1p-66;
/// Formed in plain double, a residual errs by u / sqrt(s) of itself, where s is its squares' share
/// of its terms' squares. Below these shares it is compensated. A feature's is the stricter, since
/// its error reaches the coefficients as u / s.
constexpr double plain_target_share = 5e-8;
constexpr double plain_feature_share = 1e-4;
/// A share may prove this much smaller than was expected, before the residual is formed again.
constexpr double share_slack = 2;
/// Terms of a residual below this, relative to its column, are rounding noise too.
constexpr double negligible_term = 1e-12;
/// Coefficients all below this many standard errors would lose their relative accuracy.
constexpr double least_signal = 0.01;
/// Nor may they all be below this share of y's spread: a few large rows can dominate the sums, and
/// then their roundings do not average out.
constexpr double least_effect = 1e-4;
/// A residual with a smaller pivot is itself mostly explained by other columns, which is the mark
/// of large rows that the sample missed. The coefficients then err by some u sqrt(1 / eigenvalue)
/// of y's spread, and must reach the second figure times that root.
constexpr double sound_pivot = 1.0 / 8;
constexpr double least_effect_if_unsound = 4e-4;
/// Below this many standard errors, a batch's coefficients may be chance, which other batches
/// cancel.
constexpr double chance_signal = 5;
/// Up to this many columns, compensating everything costs no more than a residual of X, and it
/// also keeps coefficients that nearly cancel between batches.
constexpr Index narrow_columns = 14;

/// The factor by which the rounding of Kahan's sums may reach the RSS. They err by a unit or
/// two.
constexpr double safe_kahan_weakness = 32768;

/// 1 / root, or 0 for a column of zeros, which has no error and is left out.
double scale_of(double squares) { return squares > 0 ? 1 / std::sqrt(squares) : 0; }

/// A target's largest coefficient, in standard errors of the least certain one, for one row.
/// `spread[j]` is the length of the factored column j over that of the column it stands for.
double signal_of(const Cholesky& factor, const std::vector<double>& spread, Index features,
                 Index target) {
  // A target that has a residual is mostly explained, so its coefficients are of its own size.
  double signal = spread[target] < 1 ? 1 / spread[target] : 0;
  double noise = 0;
  for (Index j = 1; j <= features; ++j) {
    const double pivot = factor.row(j)[j] * spread[j];
    if (pivot * pivot < 4 * negligible_share) continue;
    signal = std::max(signal, std::abs(factor.row(target)[j]) / pivot);
    noise = std::max(noise, 1 / pivot);
  }
  return noise > 0 ? signal / noise : chance_signal;
}

double least_signal_for(Scope scope, std::int64_t rows, double effect, double error = 1) {
  const double errors = scope == Scope::whole ? least_signal * error : chance_signal;
  return std::max(effect * error, errors / std::sqrt(static_cast<double>(rows)));
}

bool have_signal(const Cholesky& factor, const std::vector<double>& spread, Index targets,
                 std::int64_t rows, Scope scope, double effect, double error) {
  const double least = least_signal_for(scope, rows, effect, error);
  const auto size = static_cast<Index>(spread.size());
  for (Index t = size - targets; t < size; ++t) {
    if (spread[t] > 0 && signal_of(factor, spread, size - targets - 1, t) < least) return false;
  }
  return true;
}

double length_of(const std::vector<double>& x) {
  return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
}

/// Whether the rounding E of X'X could cost a target's coefficients their digits. Where the summed
/// column, the target or its residual, has coefficients c, they err by inv(X'X) E c. That grows
/// with the length of all of c, while the promise is relative to the largest coefficient alone.
/// Columns whose `spread` is 0 are left out.
bool magnifies_rounding(const Cholesky& factor, double inverse_norm,
                        const std::vector<double>& spread, const std::vector<Residual>& residuals,
                        const State& sums, Index targets, double error) {
  const Index first_target = size_of(sums) - targets;
  const auto counts = [&](Index j) { return spread[j] * spread[j] >= 4 * negligible_share; };
  const auto inflation = [&](Index j) { return 1 / (factor.row(j)[j] * factor.row(j)[j]); };
  double gain = 0;  // About the longest row of inv(X'X).
  for (Index j = 1; j < first_target; ++j) {
    if (counts(j)) gain = std::max(gain, inflation(j));
  }
  for (const Residual& residual : residuals) {
    // What a sample's coefficients left of the strong columns in it passes their errors on.
    const Index j = residual.column();
    if (j < first_target && counts(j))
      gain = std::max(gain, inflation(j) * length_of(factor.regress(j, j)) / spread[j]);
  }
  const double limit = safe_gain / error;
  const double most_gain = std::max(gain, inverse_norm);
  if (most_gain * std::sqrt(static_cast<double>(first_target)) <= limit) return false;

  double ratio = 0;  // Of the length of c to the largest coefficient, for the worst target.
  for (Index t = first_target; t < size_of(sums); ++t) {
    if (!counts(t)) continue;
    std::vector<double> coef = factor.regress(t, first_target);
    const double length = spread[t] * length_of(coef);
    coef.resize(t);
    for (Index j = 0; j < t; ++j) coef[j] *= counts(j) ? spread[t] / spread[j] : 0;
    for (const Residual& residual : residuals) {
      for (std::size_t k = 0; residual.column() == t && k + 1 < residual.index.size(); ++k) {
        const Index j = residual.index[k];
        coef[j] -= residual.coef[k] * std::sqrt(entry(sums, j, j).high / entry(sums, t, t).high);
      }
    }
    double largest = 0;
    for (Index j = 1; j < t; ++j) largest = std::max(largest, std::abs(coef[j]));
    if (largest > 0) ratio = std::max(ratio, length / largest);
  }
  if (most_gain * ratio <= limit) return false;
  // The pivots miss a column that only later ones explain.
  return std::max(gain, factor.longest_inverse_row(first_target)) * ratio > limit;
}

/// Whether plain double is too coarse to form a residual whose sum of squares is `squares`.
bool cancels(const Residual& residual, double squares, const State& sums, Index targets) {
  double terms = 0;
  for (std::size_t k = 0; k < residual.index.size(); ++k) {
    const Index j = residual.index[k];
    terms += residual.coef[k] * entry(sums, j, j).high * residual.coef[k];
  }
  const bool target = residual.column() >= size_of(sums) - targets;
  return squares < (target ? plain_target_share : plain_feature_share) * terms;
}

/// The residual of `column` on the strong ones among the first `terms` columns.
Residual residual_of(const Cholesky& factor, const std::vector<double>& scale, Index column,
                     Index terms, const State& sums, Index targets) {
  Residual residual;
  const std::vector<double> coef = factor.regress(column, terms);
  double share = 1;
  for (Index j = 0; j < terms; ++j) {
    share -= factor.row(column)[j] * factor.row(column)[j];
    if (std::abs(coef[j]) < negligible_term) continue;
    residual.index.push_back(static_cast<std::int32_t>(j));
    residual.coef.push_back(-coef[j] * scale[j] / scale[column]);
  }
  residual.index.push_back(static_cast<std::int32_t>(column));
  residual.coef.push_back(1);
  residual.compensated = cancels(residual, share * entry(sums, column, column).high, sums, targets);
  return residual;
}

/// Residuals cannot make up for such a shift: double-double has no digits to spare for it.
bool any_far_from_shift(const State& sums) {
  for (Index j = 1; j < size_of(sums); ++j) {
    if (far_from_shift(sums, j)) return true;
  }
  return false;
}

/// Whether taking these residuals is cheaper than compensating every product.
bool pays(const std::vector<Residual>& residuals, Index size, Index targets) {
  Index work = 0;
  for (const Residual& residual : residuals) {
    if (size <= narrow_columns && residual.column() < size - targets) return false;
    // Its terms and a few more for starting them, and its products with all the other columns.
    work += 6 * (static_cast<Index>(residual.index.size()) + 3) + size +
            static_cast<Index>(residuals.size()) / 2;
  }
  return work <= size * (size + 12);
}

std::shared_ptr<SpareFactor> spare_of(ScaledFactor factor, const std::vector<Residual>& residuals,
                                      Index targets) {
  const auto first_target = static_cast<Index>(factor.scale.size()) - targets;
  if (!residuals.empty() && residuals.front().column() < first_target) return nullptr;
  return std::make_shared<SpareFactor>(std::move(factor));
}

}  // namespace

bool keeps_promise(PlainSums& sums, const std::vector<Residual>& residuals, Index targets,
                   Scope scope, const Execution& execution) {
  const Index size = size_of(sums.state);
  std::vector<Index> source(size);
  std::iota(source.begin(), source.end(), 0);
  if (any_far_from_shift(sums.state)) return false;
  for (std::size_t k = 0; k < residuals.size(); ++k) {
    const Residual& residual = residuals[k];
    const Index z = source[residual.column()] = size + static_cast<Index>(k);
    const double squares = share_slack * sums.at(z, z).high;
    if (!residual.compensated && cancels(residual, squares, sums.state, targets)) return false;
  }
  std::vector<double> scale(size);
  std::vector<double> spread(size);
  for (Index j = 0; j < size; ++j) {
    const double own = sums.at(j, j).high;
    const double squares = sums.at(source[j], source[j]).high + negligible_share * own;
    if (!std::isfinite(squares)) return false;
    scale[j] = scale_of(squares);
    spread[j] = own > 0 ? std::sqrt(squares / own) : 0;
  }
  Cholesky factor(
      size,
      [&](Index i, Index j) {
        return i == j ? 1 : sums.at(source[i], source[j]).high * scale[i] * scale[j];
      },
      1 / safe_inverse_norm, execution);
  if (factor.skipped_any()) return false;
  const double inverse_norm = factor.inverse_norm();
  const bool sound = std::all_of(residuals.begin(), residuals.end(), [&](const Residual& residual) {
    const Index j = residual.column();
    return factor.row(j)[j] * factor.row(j)[j] >= sound_pivot;
  });
  const double effect = sound ? 0 : least_effect_if_unsound * std::sqrt(inverse_norm);
  if (!(inverse_norm * sums.error <= safe_inverse_norm &&
        have_signal(factor, spread, targets, sums.state.rows, scope, effect, sums.error)))
    return false;
  if (magnifies_rounding(factor, inverse_norm, spread, residuals, sums.state, targets, sums.error))
    return false;
  sums.state.spare = spare_of({std::move(factor), std::move(scale)}, residuals, targets);
  return true;
}

std::optional<Remedy> find_remedy(const State& sums, Index targets, Scope scope,
                                  const Execution& execution, double error) {
  const Index size = size_of(sums);
  const bool sampled = scope == Scope::sample;
  std::vector<double> scale(size);
  for (Index j = 0; j < size; ++j) scale[j] = scale_of(entry(sums, j, j).high);
  const auto scaled = [&](Index i, Index j) {
    return i == j ? 1 : sums.high[row_start(i) + j] * scale[i] * scale[j];
  };
  for (std::size_t k = sampled ? 1 : 0; k < weak_pivots.size(); ++k) {
    const double least_pivot = std::min(weak_pivots[k] * error, weak_pivots.back());
    Cholesky factor(size, scaled, least_pivot, execution);
    const double inverse_norm = factor.inverse_norm();
    if (!(inverse_norm * error <= safe_inverse_norm * (sampled ? 2 : 1))) continue;
    std::vector<double> spread(size);
    for (Index j = 0; j < size; ++j) spread[j] = scale[j] > 0 && !factor.skipped(j) ? 1 : 0;
    // The targets' residuals have coefficients near 0, and so take nothing from the error of X'X.
    const bool magnified =
        !sampled && magnifies_rounding(factor, inverse_norm, spread, {}, sums, targets, error);
    const Index first_forced = magnified ? size - targets : size;
    std::vector<Residual> residuals;
    for (Index j = 0; j < size; ++j) {
      if (!factor.skipped(j) && j < first_forced) continue;
      residuals.push_back(residual_of(factor, scale, j, std::min(j, first_forced), sums, targets));
      if (!pays(residuals, size, targets)) return std::nullopt;
    }
    if (sampled) return Remedy{std::move(residuals)};
    if (!residuals.empty() && any_far_from_shift(sums)) return std::nullopt;
    const bool small = (residuals.empty() || magnified) &&
                       !have_signal(factor, spread, targets, sums.rows, scope, least_effect, error);
    if (small && magnified) return std::nullopt;
    auto spare = spare_of({std::move(factor), std::move(scale)}, residuals, targets);
    return Remedy{std::move(residuals), small, std::move(spare)};
  }
  return std::nullopt;
}

TargetJudge::TargetJudge(const State& sums, Scope scope, bool weighted, const Execution& execution)
    : weighted_(weighted) {
  const Index size = 1 + sums.features;
  std::vector<double> scale(size);
  for (Index j = 0; j < size; ++j) {
    scale[j] = scale_of(entry(sums, j, j).high);
    lengths_.push_back(scale[j] > 0 ? 1 / scale[j] : 0);
  }
  const auto scaled = [&](Index i, Index j) {
    return i == j ? 1 : sums.high[row_start(i) + j] * scale[i] * scale[j];
  };
  const Cholesky factor(size, scaled, 1 / safe_inverse_norm, execution);
  const double inverse_norm = factor.inverse_norm();
  if (sums.rows <= size || factor.skipped_any() || !(inverse_norm <= safe_inverse_norm)) return;
  inverse_ = inverse_of(factor, size, [&](Index j) { return scale[j]; }, execution);
  double error = 0;  // The largest standard error of a scaled coefficient, for one row.
  for (Index j = 1; j < size; ++j) error = std::max(error, std::sqrt(inverse_[j][j]) * lengths_[j]);
  for (Index j = 1; j < size; ++j) {
    double squares = 0;
    for (Index i = 0; i < size; ++i)
      squares += std::pow(inverse_[j][i] * lengths_[i] * lengths_[j], 2);
    longest_row_ = std::max(longest_row_, std::sqrt(squares));
  }
  least_of_target_ = error * least_signal_for(Scope::whole, sums.rows, least_effect);
  least_of_residual_ = error * least_signal_for(scope, sums.rows - size, 0);
}

// Scaled to unit lengths, let a target have coefficients c and leave a share s of its squares.
// Independent errors e in X'y change s by about 2 sqrt(sum c_j^2 e_j^2). They follow the size of
// the partial sums, and so are up to four times larger for a feature that dominates the fit. y'y
// has no error, unless it is weighted or summed plainly.
std::vector<Precision> TargetJudge::needs(Strided sides, Index count) const {
  using Values = Eigen::Map<const Eigen::ArrayXd>;
  std::vector<Precision> needs(count, Precision::compensated);
  if (inverse_.rows() == 0) return needs;
  const Index size = inverse_.rows();
  const Matrix coefs(count, size);
  kernels().product({sides, inverse_.cells(), coefs.cells(), count, size, size});
  const Values lengths(lengths_.data(), size);
  const Eigen::ArrayXd scales = (lengths > 0).select(lengths.inverse(), 0);
  Eigen::ArrayXd terms(size);
  for (Index k = 0; k < count; ++k) {
    const double* side = sides.data + k * sides.stride;
    const Values products(side, size);
    terms = (Values(coefs[k], size) * lengths).square() * (1 / side[size]);
    const auto shares = (products * scales).square() * (1 / side[size]);
    const double error = (terms * (1 + 15 * terms.max(shares).min(1.0))).sum();
    const double share = 1 - (Values(coefs[k], size) * products).sum() / side[size];
    const double least = std::max(least_of_target_ * least_of_target_,
                                  least_of_residual_ * least_of_residual_ * share);
    const double largest = size > 1 ? terms.tail(size - 1).maxCoeff() : HUGE_VAL;
    if (!(largest >= least)) continue;
    // The factors by which errors in X'y reach the largest coefficient, and the share s.
    const double of_coefs = longest_row_ * std::sqrt((1 + 15 * shares.maxCoeff()) / 16 / largest);
    const double of_rss = std::sqrt(weighted_ ? 4 + 2 * error : 0.0625 + error);
    if (of_coefs < safe_inverse_norm && std::sqrt(1 + error) < safe_inverse_norm * share) {
      needs[k] = Precision::plain;
    } else if (4 * of_coefs < safe_kahan_weakness && of_rss < safe_kahan_weakness * share) {
      needs[k] = Precision::kahan;
    }
  }
  return needs;
}

void restore(PlainSums& sums, const std::vector<Residual>& residuals) {
  // Column w is its residual z less the other terms, all strong columns. So for any column c,
  // w . c = z . c - sum_k coef_k (column_k . c).
  State& state = sums.state;
  const Index size = size_of(state);
  const auto less_terms = [](DD product, const Residual& residual, auto with_column) {
    for (std::size_t k = 0; k + 1 < residual.index.size(); ++k) {
      product = product - with_column(residual.index[k]) * residual.coef[k];
    }
    return product;
  };
  std::vector<bool> weak(size);
  for (const Residual& residual : residuals) weak[residual.column()] = true;

  for (std::size_t a = 0; a < residuals.size(); ++a) {
    const Residual& residual = residuals[a];
    const Index z = size + static_cast<Index>(a);
    DDVector terms(size);
    for (std::size_t k = 0; k + 1 < residual.index.size(); ++k) {
      terms.high[residual.index[k]] = residual.coef[k];
    }
    const DDVector explained = multiply(gram_from(state), terms);
    for (Index c = 0; c < size; ++c) {
      if (!weak[c]) set_entry(state, residual.column(), c, sums.at(z, c) - explained[c]);
    }
    for (std::size_t b = 0; b <= a; ++b) {
      const Index other = residuals[b].column();
      const DD z_by_other = less_terms(sums.at(z, size + static_cast<Index>(b)), residuals[b],
                                       [&](Index c) { return sums.at(z, c); });
      set_entry(state, residual.column(), other,
                less_terms(z_by_other, residual, [&](Index c) { return entry(state, c, other); }));
    }
  }
}

}  // namespace gramian::detail
