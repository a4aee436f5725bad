#include <Eigen/Dense>

#include "fixtures.hpp"

using namespace gramian;

namespace {

Eigen::MatrixXd numbers(Index rows, Index cols, int seed) {
  return Eigen::MatrixXd::Map(fixtures::integers(rows * cols, 50, seed).data(), rows, cols);
}

}  // namespace

TEST_CASE("each of many targets is fitted with its own penalty") {
  for (const Index features : {1, 7, 37}) {
    constexpr Index targets = 301;
    const Eigen::MatrixXd x = numbers(530, features, 1);
    Eigen::MatrixXd y = x * numbers(features, targets, 2);
    y.leftCols(100) += 90 * numbers(530, 100, 3);
    y.rightCols(100) += numbers(530, 100, 4) / 4;
    SolveOptions options;
    options.fit_intercept = false;
    for (Index t = 0; t < targets; ++t) options.alphas.push_back(t % 2 == 0 ? 0 : 1e4);
    const Accumulator sums = Accumulator(features, targets).add(view(x), view(y));
    const Solution fit = solve(sums, options);
    for (Index t = 0; t < targets; t += 15) {
      Eigen::MatrixXd gram = x.transpose() * x;
      gram.diagonal().array() += options.alphas[t];
      const Eigen::VectorXd coef = gram.ldlt().solve(x.transpose() * y.col(t));
      const double rss = (y.col(t) - x * coef).squaredNorm();
      CHECK(Eigen::VectorXd::Map(&fit.coef[t * features], features).isApprox(coef, 1e-11));
      CHECK(fixtures::near(fit.rss[t], rss, 1e-11 * rss + 1e-12));
    }
    options.alphas.pop_back();
    CHECK_THROWS_AS(solve(sums, options), std::invalid_argument);
  }
}

TEST_CASE("a state with the whole triangle, as version 0.1 gave it, opens") {
  // Of x = 1, 2, 3 and the targets 2 x and 1 - x.
  State old;
  old.features = 1;
  old.targets = 2;
  old.rows = 3;
  old.shift = old.rounding = std::vector<double>(4);
  old.high = {3, 6, 14, 12, 28, 56, -3, -8, -16, 5};
  old.low.resize(10);
  const Accumulator sums(old);
  CHECK(sums.state().high == std::vector<double>{3, 6, 14, 12, 28, 56, -3, -8, 5});
  CHECK(solve(sums).coef == std::vector<double>{2, -1});
}
