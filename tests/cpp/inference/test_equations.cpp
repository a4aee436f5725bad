// A covariance needs only an estimator's bread, residuals and degrees of freedom. Here they are
// those of one instrument z for one regressor x, beside parameters that the sums do not show.
#include <Eigen/Core>
#include <map>

#include "fixtures.hpp"
#include "inference/equations.hpp"

using namespace gramian;
using namespace gramian::detail;

TEST_CASE("the sandwich takes another estimator's equations") {
  constexpr Index rows = 200;
  Eigen::ArrayXXd table =
      Eigen::ArrayXXd::Map(fixtures::integers(3 * rows, 50, 1).data(), rows, 3) + 70;
  table.col(1) += table.col(0);
  const std::vector<std::int64_t> labels = fixtures::integers<std::int64_t>(rows, 6, 2);
  const Eigen::ArrayXXd centered = table.rowwise() - table.colwise().mean();
  const Eigen::ArrayXd z = centered.col(0);
  const double first_stage = (z * centered.col(1)).sum() / z.square().sum();
  const double slope = (z * centered.col(2)).sum() / (z * centered.col(1)).sum();
  const Eigen::ArrayXd fitted_x = first_stage * z;
  const Eigen::ArrayXd residual = centered.col(2) - slope * centered.col(1);

  Accumulator sums(2);
  sums.add(view(table.leftCols(2)), view(table.col(2)));
  const auto offset = [&](Index j) { return sums.state().shift[1 + j] - table.col(j).mean(); };
  const auto vector = [](const std::vector<double>& values) {
    DDVector wide(static_cast<Index>(values.size()));
    wide.high = values;
    return wide;
  };
  const Bread bread{{vector({1}), vector({first_stage * offset(0), first_stage})},
                    vector({1.0 / rows, 1 / fitted_x.square().sum()})};
  const Equations equations{sums.state(),
                            bread,
                            {vector({offset(2) - slope * offset(1), 0, -slope, 1})},
                            {residual.square().sum()},
                            {rows, 12, 7},
                            false};
  const auto check = [&](Robust kind, const Clusters& clusters, double meat) {
    RobustSums second(kind);
    second.add(equations, view(table.leftCols(2)), view(table.col(2)), {}, clusters);
    const double found = second.finish(equations, {})[0].high[2] * std::pow(equations.sigma(0), 2);
    const double expected = meat / std::pow(fitted_x.square().sum(), 2);
    CHECK(fixtures::near(found, expected, 1e-11 * expected));
  };

  const Eigen::ArrayXd scores = fitted_x * residual;
  check(Robust::hc1, {}, scores.square().sum() * rows / (rows - 12));
  std::map<std::int64_t, double> of_cluster;
  for (Index i = 0; i < rows; ++i) of_cluster[labels[i]] += scores[i];
  double meat = 0;
  for (const auto& [label, score] : of_cluster) meat += score * score;
  const auto count = static_cast<double>(of_cluster.size());
  check(Robust::one_way, {labels.data()}, meat * count / (count - 1) * (rows - 1) / (rows - 5));
}
