// Two-stage least squares against the textbook's matrices.
#include <Eigen/Dense>

#include "fixtures.hpp"

using namespace gramian;

TEST_CASE("two stages give the textbook's coefficients, errors and tests") {
  constexpr Index rows = 200;
  // x, d, two instruments and y.
  Eigen::MatrixXd table = Eigen::MatrixXd::Map(fixtures::integers(5 * rows, 50, 1).data(), rows, 5);
  table.col(1) += table.col(2) + table.col(3) + table.col(4);
  table.col(4) += table.col(1);
  const Eigen::VectorXd y = table.col(4);
  Eigen::MatrixXd x(rows, 3);
  Eigen::MatrixXd z(rows, 4);
  x << Eigen::VectorXd::Ones(rows), table.leftCols(2);
  z << x.leftCols(2), table.middleCols(2, 2);
  const auto fit_to = [](const Eigen::MatrixXd& a, const Eigen::MatrixXd& b) -> Eigen::MatrixXd {
    return a * ((a.transpose() * a).inverse() * (a.transpose() * b));
  };
  const Eigen::MatrixXd fitted = fit_to(z, x);
  const Eigen::MatrixXd pulls = fitted * (fitted.transpose() * fitted).inverse();
  const Eigen::VectorXd coef = pulls.transpose() * y;
  const Eigen::VectorXd e = y - x * coef;
  const auto check = [](double value, double expected) {
    CHECK(fixtures::near(value, expected, 1e-10 * std::abs(expected)));
  };

  Accumulator sums(4);
  const TwoStage fit(sums.add(view(table.leftCols(4)), view(y)), 1, 2);
  check(fit.summary().coef[2], coef[2]);
  check(fit.summary().std_err[2], e.norm() / std::sqrt(rows - 3) * pulls.col(2).norm());
  check(fit.summary().r2, 1 - e.squaredNorm() / (y.array() - y.mean()).square().sum());
  check(fit.overidentification().statistic, rows * fit_to(z, e).squaredNorm() / e.squaredNorm());
  const double left = (x - fitted).squaredNorm();
  const double without = (x - fit_to(x.leftCols(2), x)).squaredNorm();
  check(fit.first_stage(0).statistic, (without - left) / 2 / (left / (rows - 4)));

  RobustSums second(Robust::hc0);
  const auto robust =
      fit.covariances(second.add(fit, view(table.leftCols(4)), view(y)).finish(fit));
  check(fit.summary(robust[0]).std_err[2], pulls.col(2).cwiseProduct(e).norm());
  CHECK_THROWS_AS(RobustSums(Robust::hc3).add(fit, view(table.leftCols(4)), view(y)),
                  std::invalid_argument);
  CHECK_THROWS_AS(TwoStage(sums.select({0, 1, 0}), 1, 1), Unidentified);
}
