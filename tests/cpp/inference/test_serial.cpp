// Serial errors against their definition, a sum over all pairs of rows.
#include <Eigen/Dense>

#include "fixtures.hpp"

using namespace gramian;

TEST_CASE("serial errors weigh each pair of rows by how far apart they are") {
  constexpr Index rows = 120;
  std::int64_t lags = 4;
  const Eigen::MatrixXd table =
      Eigen::MatrixXd::Map(fixtures::integers(3 * rows, 50, 1).data(), rows, 3);
  const auto x = table.leftCols(2);
  const auto y = table.col(2);
  Accumulator sums(2);
  const Inference fit(sums.add(view(x), view(y)));
  Eigen::MatrixXd design(rows, 3);
  design << Eigen::VectorXd::Ones(rows), x;
  const Eigen::MatrixXd pulls = design * (design.transpose() * design).inverse();
  const Eigen::VectorXd scores = pulls.col(1).cwiseProduct(y - design * (pulls.transpose() * y));

  std::vector<std::int64_t> time(rows);
  std::vector<std::int64_t> unit(rows);
  const auto check = [&](const SerialErrors& found, double periods) {
    double variance = 0;
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < rows; ++j) {
        const std::int64_t shared =
            std::max<std::int64_t>(0, lags + 1 - std::abs(time[i] - time[j]));
        if (unit[i] == unit[j]) variance += scores[i] * scores[j] * static_cast<double>(shared);
      }
    }
    const double error = std::sqrt(variance / static_cast<double>(lags + 1) * periods /
                                   (periods - 1) * (rows - 1) / (rows - 3));
    const Summary summary = fit.summary(0, found.covariances[0]);
    CHECK(fixtures::near(summary.std_err[1], error, 1e-12 * error));
    CHECK(summary.df == periods - 1);
  };
  const auto in_halves = [&](Serial kind, bool units) {
    SerialSums total(kind);
    for (const Index first : {rows / 2, Index{0}}) {
      total.add(fit, view(x.middleRows(first, rows / 2)), view(y.segment(first, rows / 2)), {},
                {&time[first], units ? &unit[first] : nullptr});
    }
    return total.finish(fit, {lags});
  };

  const auto as_series = [&] { return newey_west(fit, view(x), view(y), time.data(), {lags}); };

  for (const std::int64_t length : {0, 1, 119, 5000, 4}) {
    lags = length;
    for (Index i = 0; i < rows; ++i) time[i] = i;
    check(newey_west(fit, view(x), view(y), lags), rows);
    // In order, reversed, shuffled, with some gaps, and with more gaps than rows.
    for (const auto& [step, modulus] :
         {std::pair(1, 120), {-1, 120}, {7, 120}, {7, 151}, {37, 997}}) {
      for (Index i = 0; i < rows; ++i) time[i] = i * step % modulus - 60;
      check(as_series(), rows);
      check(in_halves(Serial::newey_west, false), rows);
    }
  }
  for (Index i = 0; i < rows; ++i) time[i] = i * 7 % 53;  // Three rounds of 40 leave gaps.
  CHECK_THROWS_AS(as_series(), RepeatedTime);
  CHECK_THROWS_AS(in_halves(Serial::newey_west, false), RepeatedTime);
  check(in_halves(Serial::driscoll_kraay, false), 53);
  for (Index i = 0; i < rows; ++i) unit[i] = i / 40;
  check(in_halves(Serial::newey_west, true), 53);
}
