// Decayed sums, windows that forget and subsets: each is the fit of those weights or columns.
#include <cmath>
#include <stdexcept>

#include "fixtures.hpp"

using namespace gramian;

namespace {

constexpr Index width = 3;
constexpr Index rows = 3001;

struct Stream {
  std::vector<double> x = fixtures::integers(rows * width, 1000, 1);
  std::vector<double> y = fixtures::integers(rows, 1000, 2);

  [[nodiscard]] View xs() const { return view(x.data(), rows, width); }

  template <class Weight>
  void check(const double* coef, Weight weight) const {
    std::vector<double> weights(rows);
    for (Index row = 0; row < rows; ++row) weights[row] = weight(row);
    const Solution truth = solve(Accumulator(width).add(xs(), view(y), {view(weights)}));
    for (Index j = 0; j < width; ++j) CHECK(fixtures::near(coef[j], truth.coef[j], 1e-11));
  }
};

}  // namespace

TEST_CASE("decay multiplies the weights so far") {
  const Stream data;
  Accumulator sums(width);
  for (Index row = 0; row < rows; ++row) {
    sums.decay(0.5).add(view(&data.x[row * width], 1, width), view(&data.y[row], 1));
  }
  CHECK(sums.rows() == rows);
  CHECK(sums.weight() == 2);
  CHECK_THROWS_AS(sums.decay(0), std::invalid_argument);
  CHECK_THROWS_AS(sums.decay(1.5), std::invalid_argument);
  sums.decay(1e-300).decay(1e-300);
  data.check(solve(sums).coef.data(), [](Index row) { return std::exp2(row + 1 - rows); });
}

TEST_CASE("windows forget within each series") {
  const Stream data;
  std::vector<int> labels(rows);
  std::vector<std::int64_t> times(rows);
  for (Index row = 0; row < rows; ++row)
    labels[row] = static_cast<int>(row % 3) - 1, times[row] = row;
  const Series series(view(labels), 2);
  for (const Windows& windows :
       {Windows::of_rows(600, series).set_halflife(100),
        Windows::of_time(times.data(), rows, 1800, series).set_halflife(times.data(), rows, 300)}) {
    const RollingFits fits = fit_rolling(data.xs(), view(data.y), windows);
    for (const Index i : {Index{1901}, rows - 3}) {
      data.check(&fits.coef[i * width], [&](Index row) {
        const Index age = i - row;
        return age >= 0 && age < 1800 && age % 3 == 0 ? std::exp2(static_cast<double>(age) / -300)
                                                      : 0;
      });
    }
    CHECK(fits.status[rows - 1] == Status::too_few_rows);
  }
  CHECK_THROWS_AS(Windows::expanding().set_halflife(0), std::invalid_argument);
  CHECK_THROWS_AS(Windows::expanding(series).set_halflife(times.data(), 9, 1),
                  std::invalid_argument);
}

TEST_CASE("subsets are fitted in order of size") {
  const Stream data;
  const SubsetFits fits = fit_subsets(Accumulator(width).add(data.xs(), view(data.y)), 2);
  CHECK(fits.included ==
        std::vector<std::uint8_t>{0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 0, 1, 0, 1, 0, 1, 1});
  const Solution ends =
      solve(Accumulator(2).add(view(data.x.data(), rows, 2, width, 2), view(data.y)));
  CHECK(fixtures::near(fits.coef[5 * width + 2], ends.coef[1], 1e-12));
  CHECK(fits.coef[5 * width + 1] == 0);
}

TEST_CASE("moments lose nothing to an offset") {
  const std::vector<double> x{1e15 + 1, 7, 1e15 + 2, 7, 1e15 + 4, 7};
  const std::vector<double> weights{2, 2, 4};
  Accumulator sums(2);
  sums.add(view(x.data(), 3, 2), view(weights), {view(weights)}).decay(0.5);
  const FeatureMoments moments = feature_moments(sums);
  CHECK(moments.mean == std::vector<double>{1e15 + 2.75, 7});
  CHECK(fixtures::near(moments.covariance[0], 6.75 / (4 - 6.0 / 4), 1e-14));
  CHECK(feature_moments(sums, WeightKind::frequency).covariance[0] == 6.75 / 3);
  CHECK(std::isnan(moments.correlation[1]));
}
