// The homotopy of Osborne, Presnell and Turlach, in double. While the threshold falls by t, the
// active columns S, of signs s, keep their gradients on it if their coefficients move by t d, with
//
//     G_SS d = s,
//
// and every gradient moves by -t G_S d. A step ends where another column's gradient meets the
// threshold, or a coefficient reaches 0.
#include "solve/homotopy.hpp"

#include <Eigen/Core>
#include <Eigen/Jacobi>
#include <algorithm>
#include <cmath>

#include "buffer.hpp"
#include "kernels/kernels.hpp"

namespace gramian::detail {
namespace {

/// A column that the active ones explain but for this share of its squares is left out.
constexpr double least_pivot = 1e-11;
/// Ends a path that rounding has sent in circles.
constexpr Index most_steps_per_column = 8;

class Homotopy {
 public:
  explicit Homotopy(const Penalised& problem)
      : problem_(problem),
        size_(problem.size()),
        most_(std::min<Index>(size_, problem.system->rows)),
        stride_(round_up(size_, max_lanes)),
        lower_stride_(round_up(most_, 2 * max_lanes) + max_lanes),
        products_(most_ * stride_),
        lower_(most_ * lower_stride_),
        inverse_(most_),
        zeros_(most_ + max_lanes),
        direction_(most_ + max_lanes),
        by_slot_(most_ + max_lanes),
        gradient_(problem.system->right_side(problem.target).high),
        slope_(size_),
        free_(size_) {
    const System& system = *problem.system;
    for (Index j = 0; j < size_; ++j) {
      free_[j] = system(j, j).high > std::pow(system.resolution[j], 2) ? 1 : 0;
      level_ = std::max(level_, std::abs(gradient_[j]));
    }
  }

  DDVector run(const Execution& execution) {
    for (Index count = 0; count < most_steps_per_column * most_ && step(); ++count) {
      if (execution.poll) execution.poll();
    }
    DDVector point(size_);
    for (const Active& one : active_) {
      if (one.sign * one.coef > 0) point.high[one.column] = one.coef;
    }
    return point;
  }

 private:
  struct Active {
    Index column;
    Index slot;  ///< Of its products with all columns.
    double sign;
    double coef;
    double reduced_sign;  ///< Its entry of inv(L) s.
  };

  [[nodiscard]] Index held() const { return static_cast<Index>(active_.size()); }
  [[nodiscard]] double* products(Index slot) const { return products_.data() + slot * stride_; }
  [[nodiscard]] double* lower(Index k) const { return lower_.data() + k * lower_stride_; }

  /// Gives false once the threshold is the problem's.
  bool step() {
    find_direction();
    double length = level_ - problem_.threshold.high;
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
    } else if (entering >= 0) {
      append(entering);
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

  void append(Index j) {
    free_[j] = 0;
    const Index k = held();
    if (k == most_) return;
    const System& system = *problem_.system;
    double* own = products(k);
    std::copy_n(&system.gram.high[row_start(j)], j, own);
    for (Index i = j; i < size_; ++i) own[i] = system.gram.high[row_start(i) + j];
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
    if (!(pivot > least_pivot * own[j])) return;
    row[k] = std::sqrt(pivot);
    inverse_[k] = 1 / row[k];
    active_.push_back({j, k, sign, 0, reduced * inverse_[k]});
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
    // The last row, now spare, holds inv(L) s, which turns with the others.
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
  const Penalised& problem_;
  Index size_;
  Index most_;  ///< No more columns than this are independent.
  Index stride_;
  Index lower_stride_;
  Buffer products_;
  Buffer lower_;                 ///< G_SS = L L'.
  std::vector<double> inverse_;  ///< 1 / L's diagonal.
  std::vector<double> zeros_;
  std::vector<double> direction_;
  std::vector<double> by_slot_;
  std::vector<double> gradient_;
  std::vector<double> slope_;
  std::vector<double> free_;  ///< 1 for a column that may enter, else 0.
  std::vector<Active> active_;
  double level_ = 0;  ///< The threshold so far.
};

}  // namespace

DDVector follow_homotopy(const Penalised& problem, const Execution& execution) {
  return Homotopy(problem).run(execution);
}

}  // namespace gramian::detail
