// Errors, tests and diagnostics against the textbook formulas, worked out with Eigen on whole
// matrices.
#include <Eigen/Core>
#include <Eigen/LU>
#include <map>
#include <stdexcept>

#include "fixtures.hpp"

using namespace gramian;
using Eigen::MatrixXd;
using Eigen::VectorXd;

namespace {

constexpr Index width = 3;
constexpr Index levels = 4;
constexpr Index size = 1 + width + levels;

/// Dense columns and a category whose base level has no column, with weights and two labels a row.
struct Data {
  explicit Data(Index rows)
      : rows(rows),
        dense(fixtures::integers(rows * width, 100, 1)),
        codes(fixtures::integers<std::int32_t>(rows, 2, 2)),
        first(fixtures::integers<std::int64_t>(rows, 30, 3)),
        second(fixtures::integers<std::int64_t>(rows, 150, 4)),
        y(fixtures::integers(rows, 1000, 5)),
        w(fixtures::integers(rows, 2, 6)),
        design(MatrixXd::Zero(rows, size)) {
    for (Index i = 0; i < rows; ++i) {
      codes[i] += 2;
      w[i] += 3;
      design(i, 0) = 1;
      for (Index j = 0; j < width; ++j) design(i, 1 + j) = dense[i * width + j];
      if (codes[i] > 0) design(i, width + codes[i]) = 1;
      y[i] += design.row(i).sum();
    }
    const VectorXd::ConstMapType weights(w.data(), rows);
    const VectorXd::ConstMapType target(y.data(), rows);
    const MatrixXd weighted = weights.asDiagonal() * design;
    bread = MatrixXd(design.transpose() * weighted).inverse();
    coef = bread * (weighted.transpose() * target);
    residual = target - design * coef;
    variance = weights.dot(residual.cwiseAbs2()) / static_cast<double>(rows - size);
    leverage = (design * bread).cwiseProduct(design).rowwise().sum();
  }

  [[nodiscard]] Columns x(bool coded, Index from, Index count) const {
    if (!coded) return view(design.block(from, 1, count, size - 1));
    Columns parts(view(dense.data() + from * width, count, width));
    return parts.append(Indicator{view(codes.data() + from, count), levels, {-1, 0, 1, 2, 3}});
  }
  [[nodiscard]] Inference fit() const {
    return Inference(Accumulator(size - 1).add(x(true, 0, rows), view(y), {view(w)}));
  }

  [[nodiscard]] RobustSums sums(const Inference& fit, Robust kind, bool coded, Index from,
                                Index count, int threads, const std::uint8_t* alone) const {
    const Clusters labels{kind >= Robust::one_way ? first.data() + from : nullptr,
                          kind == Robust::two_way ? second.data() + from : nullptr,
                          alone != nullptr ? alone + from : nullptr};
    return RobustSums(kind).add(fit, x(coded, from, count), view(y.data() + from, count),
                                {view(w.data() + from, count), Missing::raise, {threads}}, labels);
  }

  /// Rows with the same a * first + b * second form a cluster.
  [[nodiscard]] MatrixXd clustered(std::int64_t a, std::int64_t b) const {
    std::map<std::int64_t, VectorXd> scores;
    for (Index i = 0; i < rows; ++i) {
      scores.try_emplace(a * first[i] + b * second[i], VectorXd::Zero(size)).first->second +=
          w[i] * residual[i] * design.row(i).transpose();
    }
    MatrixXd middle = MatrixXd::Zero(size, size);
    for (const auto& [label, score] : scores) middle += score * score.transpose();
    const auto count = static_cast<double>(scores.size());
    return middle * count / (count - 1) * static_cast<double>(rows - 1) /
           static_cast<double>(rows - size);
  }

  [[nodiscard]] MatrixXd middle(Robust kind) const {
    if (kind == Robust::one_way) return clustered(1, 0);
    if (kind == Robust::two_way) return clustered(1, 0) + clustered(0, 1) - clustered(1000, 1);
    VectorXd squares(rows);
    for (Index i = 0; i < rows; ++i) {
      const double power = kind == Robust::hc2 ? 1 : kind == Robust::hc3 ? 2 : 0;
      squares[i] = std::pow(w[i] * residual[i], 2) / std::pow(1 - w[i] * leverage[i], power);
    }
    if (kind == Robust::hc1)
      squares *= static_cast<double>(rows) / static_cast<double>(rows - size);
    return design.transpose() * MatrixXd(squares.asDiagonal() * design);
  }

  Index rows;
  std::vector<double> dense;
  std::vector<std::int32_t> codes;
  std::vector<std::int64_t> first, second;
  std::vector<double> y, w;
  MatrixXd design, bread;
  VectorXd coef, residual, leverage;
  double variance;
};

bool agree(const std::vector<double>& ours, const MatrixXd& theirs) {
  const VectorXd scale = theirs.diagonal().cwiseAbs().cwiseSqrt();
  const MatrixXd error = MatrixXd::ConstMapType(ours.data(), size, size) - theirs;
  return (error.cwiseAbs().array() <= 1e-10 * (scale * scale.transpose()).array()).all();
}

}  // namespace

TEST_CASE("classical errors and tests") {
  const Data data(301);
  const Inference fit = data.fit();
  CHECK(agree(fit.matrix(), data.variance * data.bread));
  const Summary summary = fit.summary();
  CHECK(summary.df == 301 - size);
  CHECK(fixtures::near(summary.coef[0], data.coef[0], 1e-9));
  std::vector<double> unit(size);
  unit[2] = 1;
  const double expected = std::pow(data.coef[2] - 3, 2) / data.variance / data.bread(2, 2);
  CHECK(fixtures::near(fit.f_test(unit, {3}).statistic, expected, 1e-10 * expected));
  CHECK_THROWS_AS(fit.f_test(unit, {3, 4}), std::invalid_argument);
  CHECK_THROWS_AS(fit.summary(1), std::invalid_argument);
  CHECK_THROWS_AS(fit.summary(0, {{}, {1}, {0}, {}, {}}), std::invalid_argument);
}

TEST_CASE("robust errors from any batches") {
  for (const Index rows : {301, 70001}) {
    const Data data(rows);
    const Inference fit = data.fit();
    const auto flags = alone_in_cell(data.first.data(), data.second.data(), rows);
    for (const Robust kind :
         {Robust::hc0, Robust::hc1, Robust::hc2, Robust::hc3, Robust::one_way, Robust::two_way}) {
      // The long data is for threads, which take one way through HC errors and one for clusters.
      if (rows > 301 && kind != Robust::hc3 && kind != Robust::two_way) continue;
      const MatrixXd expected = data.bread * data.middle(kind) * data.bread;
      for (const bool coded : {false, true}) {
        CAPTURE(kind);
        CAPTURE(coded);
        const std::uint8_t* alone = coded && kind == Robust::two_way ? flags.data() : nullptr;
        const auto matrix = [&](int threads) {
          RobustSums total(data.sums(fit, kind, coded, 7, rows - 7, threads, alone).state());
          total.merge(data.sums(fit, kind, coded, 0, 7, threads, alone)).merge(RobustSums(kind));
          return fit.matrix(0, total.finish(fit)[0]);
        };
        const std::vector<double> ours = matrix(1);
        CHECK(agree(ours, expected));
        CHECK(ours == matrix(3));
      }
    }
  }
}

TEST_CASE("a refused batch changes nothing") {
  Data data(301);
  const Inference fit = data.fit();
  RobustSums sums = data.sums(fit, Robust::one_way, true, 0, 100, 1, nullptr);
  CHECK_THROWS_AS(sums.finish(fit), std::invalid_argument);
  CHECK_THROWS_AS(sums.merge(RobustSums(Robust::hc0)), std::invalid_argument);
  CHECK_THROWS_AS(sums.merge(data.sums(fit, Robust::one_way, false, 100, 201, 1, nullptr)),
                  std::invalid_argument);
  CHECK_THROWS_AS(sums.add(fit, data.x(true, 0, 301), view(data.y)), std::invalid_argument);
  std::vector<std::int64_t> labels = data.first;
  labels[300] = no_cluster;
  CHECK_THROWS_AS(sums.add(fit, data.x(true, 0, 301), view(data.y), {}, {labels.data()}), BadValue);
  sums.merge(data.sums(fit, Robust::one_way, true, 100, 201, 1, nullptr));
  CHECK(agree(fit.matrix(0, sums.finish(fit)[0]),
              data.bread * data.middle(Robust::one_way) * data.bread));
}

TEST_CASE("intervals and influence") {
  const Data data(301);
  const double mean_weight = VectorXd::ConstMapType(data.w.data(), data.rows).mean();
  const Inference fit = data.fit();
  for (const bool coded : {false, true}) {
    std::vector<double> ends(2 * data.rows);
    predict_interval(fit, data.x(coded, 0, data.rows), Interval::prediction, 2, ends.data());
    Influence influence;
    influence.add(fit, data.x(coded, 0, data.rows), view(data.y), {view(data.w)}).verify(fit);
    for (Index i = 0; i < data.rows; ++i) {
      const double half = 2 * std::sqrt(data.variance * (1 / mean_weight + data.leverage[i]));
      CHECK(fixtures::near(ends[2 * i + 1], data.y[i] - data.residual[i] + half, 1e-9));
      CHECK(fixtures::near(influence.leverage[i], data.w[i] * data.leverage[i], 1e-13));
      CHECK(fixtures::near(influence.residual[i], data.residual[i], 1e-9));
    }
  }
}
