// The homotopy of Osborne, Presnell and Turlach, in double. Any point is the optimum if each column
// may have its own threshold: an active column's gradient, and for the others a level that none
// exceeds. These move to the true threshold together. While the level falls by t, the active
// columns S, of signs s, have thresholds that fall by t e, and keep their gradients on them if
// their coefficients move by t d, with
//
//     G_SS d = s e,
//
// and every gradient moves by -t G_S d. A step ends where another column's gradient meets the
// level, or a coefficient reaches 0. From the point 0, every e is 1.
#include "solve/homotopy.hpp"

#include <Eigen/Core>
#include <Eigen/Jacobi>
#include <algorithm>
#include <cmath>
#include <utility>

#include "buffer.hpp"
#include "kernels/kernels.hpp"
#include "linalg/cholesky.hpp"

namespace gramian::detail {
namespace {

/// A column that the active ones explain but for this share of its squares is left out.
constexpr double least_pivot = 1e-11;
/// Unless its gradient nears the level at this rate or more, which rounding cannot explain.
constexpr double least_closing = 1e-6;
/// Ends a path that rounding has sent in circles.
constexpr Index most_steps_per_column = 8;

class Homotopy {
 public:
  explicit Homotopy(LassoPoint point)
      : problem_(std::move(point)),
        size_(static_cast<Index>(problem_.coef.size())),
        most_(std::min(size_, problem_.most)),
        stride_(round_up(size_, max_lanes)),
        lower_stride_(round_up(most_, 2 * max_lanes) + max_lanes),
        products_((most_ + 1) * stride_),
        lower_((most_ + 1) * lower_stride_),
        inverse_(most_),
        zeros_(most_ + max_lanes),
        direction_(most_ + max_lanes),
        by_slot_(most_ + max_lanes),
        slope_(size_) {}

  std::vector<double> run(const Execution& execution) {
    hold_start(execution);
    set_thresholds();
    for (Index count = 0; count < most_steps_per_column * most_ && step(); ++count) {
      if (execution.poll) execution.poll();
    }
    std::vector<double> coef(size_);
    for (const Active& one : active_) {
      if (one.sign * one.coef > 0) coef[one.column] = one.coef;
    }
    return coef;
  }

 private:
  struct Active {
    Index column;
    Index slot;  ///< Of its products with all columns.
    double sign;
    double coef;
    double reduced_sign;  ///< Its entry of inv(L) s e.
  };

  [[nodiscard]] Index held() const { return static_cast<Index>(active_.size()); }
  [[nodiscard]] double* products(Index slot) const { return products_.data() + slot * stride_; }
  [[nodiscard]] double* lower(Index k) const { return lower_.data() + k * lower_stride_; }

  /// Holds the point's columns, earliest first. One that those held explain is set to 0.
  void hold_start(const Execution& execution) {
    std::vector<Index> used;
    for (Index j = 0; j < size_ && static_cast<Index>(used.size()) < most_; ++j) {
      if (problem_.coef[j] != 0) used.push_back(j);
    }
    const auto count = static_cast<Index>(used.size());
    if (count == 0) return;
    std::vector<double> scale(count);
    for (Index k = 0; k < count; ++k) {
      problem_.products(used[k], products(k));
      scale[k] = 1 / std::sqrt(products(k)[used[k]]);
    }
    const Cholesky factor(
        count, [&](Index i, Index k) { return products(i)[used[k]] * scale[i] * scale[k]; },
        least_pivot, execution);
    std::vector<Index> kept;
    for (Index i = 0; i < count; ++i) {
      if (factor.skipped(i)) continue;
      const Index k = held();
      const double coef = std::exchange(problem_.coef[used[i]], 0.0);
      const double length = 1 / scale[i];
      kept.push_back(i);
      for (Index c = 0; c <= k; ++c) lower(k)[c] = factor.row(i)[kept[c]] * length;
      inverse_[k] = 1 / lower(k)[k];
      if (k < i) std::copy_n(products(i), size_, products(k));
      active_.push_back({used[i], k, std::copysign(1.0, coef), coef, 0});
      free_[used[i]] = 0;
    }
    for (Index j = 0; j < size_; ++j) {
      if (problem_.coef[j] == 0) continue;
      problem_.products(j, slope_.data());
      for (Index i = 0; i < size_; ++i) gradient_[i] += problem_.coef[j] * slope_[i];
    }
  }

  void set_thresholds() {
    const auto excess = [&](const Active& one) {
      return one.sign * gradient_[one.column] - problem_.threshold;
    };
    double fall = 0;
    for (const double g : gradient_) {
      fall = std::max(fall, (problem_.positive ? g : std::abs(g)) - problem_.threshold);
    }
    for (const Active& one : active_) fall = std::max(fall, std::abs(excess(one)));
    level_ = problem_.threshold + fall;
    if (fall == 0) return;
    for (Index k = 0; k < held(); ++k) direction_[k] = active_[k].sign * excess(active_[k]) / fall;
    kernel_.forward(lower(0), lower_stride_, inverse_.data(), held(), direction_.data());
    for (Index k = 0; k < held(); ++k) active_[k].reduced_sign = direction_[k];
  }

  /// Gives false once the threshold is the problem's.
  bool step() {
    find_direction();
    double length = level_ - problem_.threshold;
    if (!(length > 0)) return false;
    Index entering = -1;
    for (Index j = 0; j < size_; ++j) {
      const double reached = gradient_[j] - length * slope_[j];
      if (free_[j] * (problem_.positive ? reached : std::abs(reached)) <= level_ - length) continue;
      const double sign = std::copysign(1.0, reached);
      const double closing = 1 - sign * slope_[j];
      if (!(closing > 0)) continue;
      length = std::clamp((level_ - sign * gradient_[j]) / closing, 0.0, length);
      entering = j;
    }
    Index leaving = -1;
    for (Index k = 0; k < held(); ++k) {
      const Active& one = active_[k];
      if (one.sign * (one.coef + length * direction_[k]) >= 0 || one.sign * direction_[k] >= 0) {
        continue;
      }
      length = std::max(0.0, -one.coef / direction_[k]);
      leaving = k;
    }
    level_ -= length;
    for (Index j = 0; j < size_; ++j) gradient_[j] -= length * slope_[j];
    for (Index k = 0; k < held(); ++k) active_[k].coef += length * direction_[k];
    if (leaving >= 0) {
      remove(leaving);
    } else if (entering >= 0 && !append(entering, 0)) {
      exchange(entering);
    }
    return leaving >= 0 || entering >= 0;
  }

  void find_direction() {
    for (Index k = 0; k < held(); ++k) direction_[k] = active_[k].reduced_sign;
    kernel_.backward(lower(0), lower_stride_, inverse_.data(), held(), direction_.data());
    for (Index k = 0; k < held(); ++k) by_slot_[active_[k].slot] = direction_[k];
    kernel_.fill(slope_.data(), size_, 0);
    kernel_.add_linear(view(products(0), size_, held(), 1, stride_), 0, size_, zeros_.data(),
                       by_slot_.data(), slope_.data());
  }

  /// Gives false if the columns held explain column j. L's spare row then has its row.
  bool append(Index j, double coef) {
    free_[j] = 0;
    const Index k = held();
    double* own = products(k);
    problem_.products(j, own);
    double* row = lower(k);
    for (Index i = 0; i < k; ++i) row[i] = own[active_[i].column];
    kernel_.forward(lower(0), lower_stride_, inverse_.data(), k, row);
    const double sign = std::copysign(1.0, gradient_[j]);
    double pivot = own[j];
    double reduced = sign;
    for (Index i = 0; i < k; ++i) {
      pivot -= row[i] * row[i];
      reduced -= row[i] * active_[i].reduced_sign;
    }
    if (k == most_ || !(pivot > least_pivot * own[j])) return false;
    row[k] = std::sqrt(pivot);
    inverse_[k] = 1 / row[k];
    active_.push_back({j, k, sign, coef, reduced * inverse_[k]});
    return true;
  }

  /// Grows such a column, leaving the gradients as they are, until it displaces one of those.
  void exchange(Index j) {
    const double sign = std::copysign(1.0, gradient_[j]);
    if (1 - sign * slope_[j] < least_closing) return;
    double* shares = lower(held());
    kernel_.backward(lower(0), lower_stride_, inverse_.data(), held(), shares);
    double length = HUGE_VAL;
    Index leaving = -1;
    for (Index k = 0; k < held(); ++k) {
      const double rate = active_[k].sign * sign * shares[k];
      if (!(rate > 0 && std::abs(active_[k].coef) < length * rate)) continue;
      length = std::abs(active_[k].coef) / rate;
      leaving = k;
    }
    if (leaving < 0) return;
    for (Index k = 0; k < held(); ++k) active_[k].coef -= sign * length * shares[k];
    remove(leaving);
    append(j, sign * length);
  }

  /// Without its row, L has one entry above the diagonal in each later row. Rotations clear those.
  void remove(Index position) {
    const Index last = held() - 1;
    const Active gone = active_[position];
    free_[gone.column] = 1;
    for (Active& one : active_) {
      if (one.slot != last || gone.slot == last) continue;
      std::copy_n(products(last), size_, products(one.slot = gone.slot));
    }
    for (Index k = position; k < last; ++k) std::copy_n(lower(k + 1), k + 2, lower(k));
    // The last row, now spare, holds inv(L) s e, which turns with the others.
    for (Index k = 0; k <= last; ++k) lower(last)[k] = active_[k].reduced_sign;
    using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    Eigen::Map<Matrix> factor(lower(0), last + 1, lower_stride_);
    active_.erase(active_.begin() + position);
    for (Index k = position; k < last; ++k) {
      Eigen::JacobiRotation<double> rotation;
      rotation.makeGivens(factor(k, k), factor(k, k + 1));
      factor.bottomRows(last + 1 - k).applyOnTheRight(k, k + 1, rotation);
      inverse_[k] = 1 / factor(k, k);
      active_[k].reduced_sign = factor(last, k);
    }
  }

  const Kernels& kernel_ = kernels();
  LassoPoint problem_;
  std::vector<double>& gradient_ = problem_.gradient;
  std::vector<double>& free_ = problem_.free;  ///< 0 too for a column that is held.
  Index size_;
  Index most_;
  Index stride_;
  Index lower_stride_;
  Buffer products_;
  Buffer lower_;                 ///< G_SS = L L'.
  std::vector<double> inverse_;  ///< 1 / L's diagonal.
  std::vector<double> zeros_;
  std::vector<double> direction_;
  std::vector<double> by_slot_;
  std::vector<double> slope_;
  std::vector<Active> active_;
  double level_ = 0;  ///< The threshold so far of the columns at 0.
};

}  // namespace

std::vector<double> follow_homotopy(LassoPoint point, const Execution& execution) {
  return Homotopy(std::move(point)).run(execution);
}

DDVector follow_homotopy(const Penalised& problem, const Execution& execution) {
  const System& system = *problem.system;
  const Index size = problem.size();
  const auto products = [&](Index j, double* out) {
    std::copy_n(&system.gram.high[row_start(j)], j, out);
    for (Index i = j; i < size; ++i) out[i] = system.gram.high[row_start(i) + j];
  };
  std::vector<double> free(size);
  for (Index j = 0; j < size; ++j) {
    free[j] = system(j, j).high > std::pow(system.resolution[j], 2) ? 1 : 0;
  }
  DDVector point(size);
  point.high = follow_homotopy({products, system.rows, problem.threshold.high, problem.positive,
                                point.high, system.right_side(problem.target).high, free},
                               execution);
  return point;
}

}  // namespace gramian::detail
