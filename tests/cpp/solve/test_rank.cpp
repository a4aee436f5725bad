// The decision on rank, and what takes it over from a fit.
#include <stdexcept>

#include "fixtures.hpp"
#include "solve/equation.hpp"

using namespace gramian;

namespace {

constexpr Index rows = 40;

/// Columns a, b, c and a + b, by rows.
std::vector<double> with_total() {
  std::vector<double> x = fixtures::integers(rows * 4, 50, 1);
  for (Index i = 0; i < rows; ++i) x[4 * i + 3] = x[4 * i] + x[4 * i + 1];
  return x;
}

Accumulator sums_of(const std::vector<double>& x) {
  const std::vector<double> y = fixtures::integers(rows, 9, 2);
  return Accumulator(4).add(view(x.data(), rows, 4), view(y.data(), rows));
}

}  // namespace

TEST_CASE("a column that is rounding beside its reference length is aliased") {
  const Accumulator sums = sums_of(fixtures::integers(rows * 4, 50, 1));
  const auto aliased = [&](const std::vector<double>& lengths) {
    SolveOptions options;
    options.absorbed = {1, 0, lengths, std::vector<double>(lengths.size())};
    return solve(sums, options).aliased;
  };
  CHECK(aliased({}).empty());
  CHECK(aliased({200, 1e18, 200, 200, 40}) == std::vector<Index>{1});
}

TEST_CASE("inference takes the rank from the solution that it is given") {
  const Accumulator sums = sums_of(fixtures::integers(rows * 4, 50, 1));
  Solution fit = solve(sums);
  CHECK(Inference(sums, fit, {}).df_resid() == rows - 5);
  fit.aliased = {2};
  CHECK(Inference(sums, fit, {}).df_resid() == rows - 4);
}

TEST_CASE("a solution of other sums is refused") {
  const Accumulator sums = sums_of(with_total());
  const Solution other = solve(sums.select({0, 1}));
  CHECK_THROWS_AS(Inference(sums, other, {}), std::invalid_argument);
  CHECK_THROWS_AS(goodness(sums, other), std::invalid_argument);
}

TEST_CASE("many fits mark aliased columns, and can withhold errors that depend on their order") {
  const Accumulator sums = sums_of(with_total());
  for (const bool identified_only : {false, true}) {
    Fits fits(1, 4, 1);
    fit_sums({&sums}, 4, 1, fits.output(), {true, Collinear::drop, {}, identified_only});
    CHECK(fits.aliased == std::vector<std::uint8_t>{0, 0, 0, 1});
    CHECK(std::isnan(fits.std_err[0]) == identified_only);
    CHECK(fits.std_err[2] > 0);
    CHECK(std::isnan(fits.std_err[3]));
  }
}
