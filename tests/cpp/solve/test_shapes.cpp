// Many targets, leave-one-out, and wide or sparse designs, on ragged sizes and against Eigen's QR.
#include <Eigen/QR>
#include <Eigen/SparseCore>
#include <array>

#include "fixtures.hpp"

using namespace gramian;
using Eigen::MatrixXd;
using Eigen::VectorXd;

namespace {

MatrixXd numbers(Index rows, Index cols, int seed) {
  return MatrixXd::Map(fixtures::integers(rows * cols, 50, seed).data(), rows, cols);
}

/// From 1 to 4, or all 1.
VectorXd weights_for(Index rows, bool weighted) {
  return numbers(rows, 1, 99).array().abs() * (weighted ? 0.06 : 0) + 1;
}

/// About one entry in `gap` is not 0.
MatrixXd scattered(Index rows, Index cols, Index gap, int seed) {
  std::mt19937_64 engine(seed);
  MatrixXd x = MatrixXd::Zero(rows, cols);
  for (Index k = 0; k < x.size() / gap; ++k)
    x(static_cast<Index>(engine() % x.size())) = static_cast<double>(1 + engine() % 9);
  return x;
}

SolveOptions ridge(double alpha) {
  SolveOptions options;
  options.alpha = alpha;
  return options;
}

MatrixXd centered(const MatrixXd& values, const VectorXd& w) {
  return values.rowwise() - w.transpose() * values / w.sum();
}

/// Ridge with an intercept, as features x targets. A wide design is first reduced to its row space.
MatrixXd by_qr(const MatrixXd& x, const MatrixXd& y, const VectorXd& w, double alpha) {
  const Index size = std::min(x.rows(), x.cols());
  MatrixXd a = w.cwiseSqrt().asDiagonal() * centered(x, w);
  Eigen::HouseholderQR<MatrixXd> rows;
  if (size < x.cols()) {
    rows.compute(a.transpose());
    a = MatrixXd(rows.matrixQR().topRows(size).triangularView<Eigen::Upper>()).transpose();
  }
  MatrixXd left(x.rows() + size, size);
  left << a, std::sqrt(alpha) * MatrixXd::Identity(size, size);
  MatrixXd right = MatrixXd::Zero(left.rows(), y.cols());
  right.topRows(x.rows()) = w.cwiseSqrt().asDiagonal() * centered(y, w);
  MatrixXd coef = MatrixXd::Zero(x.cols(), y.cols());
  coef.topRows(size) = left.householderQr().solve(right);
  if (size < x.cols()) coef.applyOnTheLeft(rows.householderQ());
  return coef;
}

void check_fit(const Solution& fit, const MatrixXd& expected) {
  const auto coef = MatrixXd::Map(fit.coef.data(), fit.features, fit.targets);
  for (Index t = 0; t < fit.targets; ++t)
    CHECK((coef.col(t) - expected.col(t)).norm() <= 1e-10 * expected.col(t).norm() + 1e-14);
}

/// Checks every `step`th row's errors against a refit, to within `tolerance` of their size.
void check_left_out(const MatrixXd& x, const MatrixXd& y, const VectorXd& w,
                    const std::vector<double>& alphas, Index step, double tolerance) {
  const AddOptions rows{view(w)};
  const Accumulator sums = Accumulator(x.cols(), y.cols()).add(view(x), view(y), rows);
  const LeftOut out = leave_one_out(sums, view(x), view(y), alphas, {}, rows, true);
  for (Index a = 0; a < static_cast<Index>(alphas.size()); ++a) {
    const auto errors = MatrixXd::Map(&out.by_row[a * y.size()], y.rows(), y.cols());
    CHECK(VectorXd::Map(&out.by_target[a * y.cols()], y.cols())
              .isApprox(errors.transpose() * w / w.sum()));
    for (Index i = x.rows() - 1; i >= 0; i -= step) {
      VectorXd others = w;
      others[i] = 0;
      const VectorXd residuals =
          centered(y, others).row(i) - centered(x, others).row(i) * by_qr(x, y, others, alphas[a]);
      CHECK(errors.row(i).transpose().isApprox(residuals.cwiseAbs2(), tolerance));
    }
  }
}

}  // namespace

TEST_CASE("many targets at each level of noise are fitted as by QR") {
  for (const auto& [rows, features, targets] :
       {std::array<Index, 3>{2051, 5, 33}, {1031, 19, 131}, {259, 3, 509}, {523, 41, 37}}) {
    const MatrixXd x = numbers(rows, features, 1);
    const MatrixXd signal = x * numbers(features, targets, 2) / 64;
    // The first, middle and last targets choose the precision that all start at.
    for (const double noise : {64.0, 1.0, 0.125, 0.0}) {
      MatrixXd y = signal + noise * numbers(rows, targets, 3);
      y.col(1) = signal.col(1);
      y.col(2).setConstant(3);
      y.col(3).setZero();
      y.col(4) = numbers(rows, 1, 4);
      y.col(5) *= 0x1p80;
      for (const bool weighted : {false, true}) {
        const VectorXd w = weights_for(rows, weighted);
        AddOptions options;
        if (weighted) options.weights = view(w);
        check_fit(solve(Accumulator(features, targets).add(view(x), view(y), options)),
                  by_qr(x, y, w, 0));
      }
    }
  }
}

TEST_CASE("penalties that share a tridiagonal matrix leave rows out as refits do") {
  const std::vector<double> alphas{3, 1e5, 0.01, 400, 1e12, 2e4, 70};
  for (const auto& [rows, features, targets] :
       {std::array<Index, 3>{261, 1, 1}, {301, 7, 101}, {131, 53, 3}, {53, 131, 35}}) {
    check_left_out(numbers(rows, features, 1), numbers(rows, targets, 2), weights_for(rows, true),
                   alphas, rows / 2, 1e-9);
  }
}

TEST_CASE("a row of leverage near 1 is left out as by a refit") {
  MatrixXd x = numbers(43, 5, 1);
  x.col(4).setZero();
  x(42, 4) = 1;
  check_left_out(x, numbers(43, 2, 2), weights_for(43, false), {1e-9, 1, 10}, 21, 1e-9);
}

TEST_CASE("small errors on nearly dependent columns survive leaving one out") {
  // Any basis of the columns has the same errors, and so has y less any fit. All values are exact.
  const MatrixXd plain = numbers(37, 9, 1);
  MatrixXd x = plain;
  x.col(8) = plain.col(0) + 0x1p-22 * plain.col(8);
  const VectorXd w = weights_for(37, false);
  for (const Index targets : {2, 35}) {
    const MatrixXd noise = 0x1p-20 * numbers(37, targets, 2);
    const MatrixXd y = x.leftCols(8) * numbers(8, targets, 3) + noise;
    const LeftOut out = leave_one_out(Accumulator(9, targets).add(view(x), view(y)), view(x),
                                      view(y), {0}, {}, {}, true);
    const auto errors = MatrixXd::Map(out.by_row.data(), 37, targets);
    MatrixXd expected(37, targets);
    for (Index i = 0; i < 37; ++i) {
      VectorXd others = w;
      others[i] = 0;
      expected.row(i) = centered(noise, others).row(i) -
                        centered(plain, others).row(i) * by_qr(plain, noise, others, 0);
    }
    CHECK(errors.isApprox(expected.cwiseAbs2(), 1e-6));
  }
}

TEST_CASE("sparse wide ridge is that of QR") {
  MatrixXd x = scattered(331, 2203, 400, 1);
  x.row(1) = x.row(0);
  x.row(2).setZero();
  const Eigen::SparseMatrix<double> by_column = x.sparseView();
  const Eigen::SparseMatrix<double, Eigen::RowMajor> by_row = by_column;
  const MatrixXd y = numbers(331, 1, 2);
  const VectorXd w = weights_for(331, true);
  // The larger penalty converges in few steps, and the smaller falls back on a factor.
  for (const double alpha : {3000.0, 0.1}) {
    const MatrixXd expected = by_qr(x, y, w, alpha);
    for (const Sparse& stored : {sparse(by_row), sparse(by_column)})
      check_fit(solve(Wide(stored, view(y), {view(w)}), ridge(alpha)), expected);
  }
  const MatrixXd dense = numbers(331, 3, 3);
  MatrixXd both(331, 2206);
  both << x, dense;
  check_fit(
      solve(Wide(Columns(sparse(by_row)).append(view(dense)), view(y), {view(w)}), ridge(3e5)),
      by_qr(both, y, w, 3e5));
}

TEST_CASE("a wide lasso meets the optimality conditions") {
  for (const Index gap : {1, 9}) {
    const MatrixXd x = scattered(67, 1009, gap, 1);
    const Eigen::SparseMatrix<double> stored = x.sparseView();
    const MatrixXd y = x.leftCols(11) * numbers(11, 2, 2) / 8 + numbers(67, 2, 3) / 8;
    const VectorXd w = weights_for(67, gap > 1);
    const Wide rows(gap > 1 ? Columns(sparse(stored)) : Columns(view(x)), view(y), {view(w)});
    for (const auto& [l1, alpha] : {std::array<double, 2>{3, 0}, {0.02, 0}, {0.3, 200}}) {
      SolveOptions options = ridge(alpha);
      options.l1 = l1;
      const Solution fit = solve(rows, options);
      const auto coef = MatrixXd::Map(fit.coef.data(), 1009, 2);
      const MatrixXd residuals = centered(y - x * coef, w);
      const Eigen::ArrayXXd pull =
          (x.transpose() * w.asDiagonal() * residuals - alpha * coef) / (w.sum() * l1);
      CHECK(coef.norm() > 0);
      CHECK(pull.abs().maxCoeff() <= 1 + 1e-9);
      CHECK(((pull - 1) * coef.array().max(0.0) + (pull + 1) * coef.array().min(0.0))
                .matrix()
                .norm() <= 1e-9 * coef.norm());
    }
  }
}

TEST_CASE("sparse columns are fitted and predicted a band of rows at a time") {
  const MatrixXd x = scattered(20'011, 23, 2, 1);
  const Eigen::SparseMatrix<double> stored = x.sparseView();
  const MatrixXd y = x * numbers(23, 2, 2) + numbers(20'011, 2, 3);
  const VectorXd w = weights_for(20'011, true);
  const MatrixXd coef = by_qr(x, y, w, 0);
  const Solution fit = solve(Accumulator(23, 2).add(sparse(stored), view(y), {view(w)}));
  check_fit(fit, coef);
  const std::vector<double> predicted = predict(fit, sparse(stored));
  const MatrixXd expected = y - centered(y - x * coef, w);
  CHECK(MatrixXd::Map(predicted.data(), 2, 20'011).transpose().isApprox(expected, 1e-10));
}
