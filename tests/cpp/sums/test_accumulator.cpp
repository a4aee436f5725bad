// The public API as a C++ user meets it: examples, laws and misuse.
#include <Eigen/Core>
#include <limits>
#include <stdexcept>

#include "fixtures.hpp"

using namespace gramian;

namespace {

constexpr Index width = 6;

struct Data {
  explicit Data(Index rows, unsigned seed = 1)
      : x(fixtures::integers(rows * width, 1000, seed)),
        y(fixtures::integers(rows, 1000, seed + 100)) {
    for (double& value : x) value = value / 7 + 40;
  }

  [[nodiscard]] Accumulator sums(Index first, Index last, const AddOptions& options = {}) const {
    return Accumulator(width).add(view(x.data() + first * width, last - first, width),
                                  view(y.data() + first, last - first), options);
  }

  std::vector<double> x;
  std::vector<double> y;
};

void check_same_fit(const Accumulator& a, const Accumulator& b) {
  const Solution first = solve(a);
  const Solution second = solve(b);
  for (Index j = 0; j < a.features(); ++j)
    CHECK(fixtures::near(first.coef[j], second.coef[j], 1e-15));
  CHECK(fixtures::near(first.rss[0] / second.rss[0], 1, 1e-15));
}

}  // namespace

TEST_CASE("three houses") {
  const std::vector<double> size{1, 2, 3};
  const std::vector<int> price{15, 20, 25};
  Accumulator sums(1);
  sums.add(view(size), view(price));
  const Solution fit = solve(sums);
  CHECK(fit.coef[0] == 5);
  CHECK(fit.intercept[0] == 10);
  CHECK(fit.rank == 1);
  CHECK(fit.rss[0] == 0);
  CHECK(predict(fit, view(size)) == std::vector<double>{15, 20, 25});
  CHECK(solve(sums, {false}).coef[0] == 130.0 / 14);
  CHECK(solve(sums, {true, 2}).coef[0] == 2.5);  // Sxy / (Sxx + alpha) = 10 / 4.
}

TEST_CASE("eigen objects and several targets") {
  Eigen::MatrixXf x(4, 2);
  x << 0, 0, 1, 0, 0, 1, 1, 2;
  Eigen::Matrix<double, 2, 4> y;
  y << 1, 3, 4, 9, 0, -1, 1, 1;
  const Solution fit = solve(Accumulator(2, 2).add(view(x), view(y.transpose())));
  CHECK(fit.coef == std::vector<double>{2, 3, -1, 1});
  CHECK(fit.intercept == std::vector<double>{1, 0});
  CHECK(predict(fit, view(x.bottomRows(1))) == std::vector<double>{9, 1});
}

TEST_CASE("collinear columns") {
  const std::vector<double> x{1, 2, 2, 4, 3, 6};
  const std::vector<double> y{5, 10, 15};
  const Accumulator sums = Accumulator(2).add(view(x.data(), 3, 2), view(y));
  CHECK(solve(sums).aliased == std::vector<Index>{1});
  CHECK(solve(sums).coef == std::vector<double>{1, 2});
  CHECK(solve(sums, {true, 0, Collinear::drop}).coef == std::vector<double>{5, 0});
}

TEST_CASE("wide systems recover their coefficients") {
  for (const Index p : {31, 33, 64, 65, 150}) {
    const Index n = 3 * p;
    const std::vector<double> x = fixtures::integers(n * p, 50, 1);
    const std::vector<double> coef = fixtures::integers(p, 1000, 2);
    std::vector<double> y(n, 3);
    for (Index k = 0; k < n * p; ++k) y[k / p] += x[k] * coef[k % p];
    const Solution fit = solve(Accumulator(p).add(view(x.data(), n, p), view(y)));
    for (Index j = 0; j < p; ++j) CHECK(fixtures::near(fit.coef[j], coef[j], 1e-13));
    CHECK(fit.condition > 1.5);
    CHECK(fit.condition < 6);  // About (sqrt 3 + 1) / (sqrt 3 - 1).
  }
}

TEST_CASE("empty is neutral") {
  const Accumulator sums = Data(50).sums(0, 50);
  CHECK(fixtures::same_bits(Accumulator(sums).merge(Accumulator(width)), sums));
  CHECK(fixtures::same_bits(Accumulator(width).merge(sums), sums));
  CHECK(fixtures::same_bits(Accumulator(sums).merge(Data(50).sums(7, 7)), sums));
}

TEST_CASE("merging in any order equals one pass") {
  const Data data(700);
  const Accumulator whole = data.sums(0, 700);
  check_same_fit(data.sums(0, 1).merge(data.sums(1, 300)).merge(data.sums(300, 700)), whole);
  check_same_fit(data.sums(300, 700).merge(data.sums(1, 300).merge(data.sums(0, 1))), whole);
  Accumulator by_row(width);
  for (Index i = 0; i < 700; ++i) by_row.merge(data.sums(i, i + 1));
  check_same_fit(by_row, whole);
}

TEST_CASE("weight two equals a repeat") {
  const Data data(90);
  const std::vector<double> twos(90, 2);
  Accumulator twice = data.sums(0, 90);
  CHECK_THROWS_AS(twice.merge(twice), std::invalid_argument);
  twice.merge(Accumulator(twice));
  check_same_fit(data.sums(0, 90, {view(twos)}), twice);
}

TEST_CASE("selecting equals summing those columns") {
  const Data data(40);
  Columns x(view(data.x.data() + 4, 40, 1, width, 1));
  const double zero = 0;
  x.append(view(&zero, 40, 1, 0, 0)).append(view(data.x.data(), 40, 1, width, 1));
  check_same_fit(data.sums(0, 40).select({4, -1, 0}), Accumulator(3).add(x, view(data.y)));
}

TEST_CASE("threads change no bit") {
  const Data data(150'000);
  const auto with = [&](int threads) {
    AddOptions options;
    options.execution.threads = threads;
    return data.sums(0, 150'000, options);
  };
  CHECK(fixtures::same_bits(with(1), with(2)));
  CHECK(fixtures::same_bits(with(1), with(5)));
}

TEST_CASE("the state goes out and back") {
  const Accumulator sums = Data(20).sums(0, 20);
  CHECK(fixtures::same_bits(Accumulator(sums.state()), sums));
  State cut = sums.state();
  cut.low.pop_back();
  CHECK_THROWS_AS(Accumulator(cut), std::invalid_argument);
}

TEST_CASE("a refused or cancelled batch changes nothing") {
  Data data(150'000);
  Accumulator sums = data.sums(0, 10);
  const auto add = [&](const AddOptions& options) {
    sums.add(view(data.x.data(), 150'000, width), view(data.y), options);
  };
  AddOptions cancelled;
  cancelled.execution = {1, [] { throw std::runtime_error("stop"); }};
  CHECK_THROWS_AS(add(cancelled), std::runtime_error);

  data.x[140'000 * width] = std::numeric_limits<double>::infinity();
  data.x[99'999 * width + 2] = std::numeric_limits<double>::quiet_NaN();
  for (const Missing missing : {Missing::raise, Missing::drop}) {
    try {
      add({{}, missing});
      FAIL("nothing was thrown");
    } catch (const BadValue& bad) {
      CHECK(bad.operand == Operand::x);
      CHECK((missing == Missing::raise
                 ? bad.fault == Fault::missing && bad.row == 99'999 && bad.column == 2
                 : bad.fault == Fault::infinite && bad.row == 140'000 && bad.column == 0));
    }
  }
  CHECK(fixtures::same_bits(sums, data.sums(0, 10)));
}

TEST_CASE("a missing value is found in any row") {
  constexpr Index rows = 4096;
  std::vector<double> weights(rows, 1);
  weights[3] = 0;
  for (Index row = 256; row < rows; row += 256) {  // Some are among those that set the shift.
    Data data(rows);
    data.x[row * width] = std::numeric_limits<double>::quiet_NaN();
    try {
      (void)data.sums(0, rows, {view(weights)});
      FAIL("nothing was thrown");
    } catch (const BadValue& bad) {
      CHECK(bad.row == row);
    }
  }
}

TEST_CASE("values out of range") {
  const std::vector<double> y{1, 2, 4};
  const auto fit = [&](const std::vector<double>& x) {
    return solve(Accumulator(1).add(view(x), view(y)));
  };
  CHECK_THROWS_AS(fit({-1e200, 0, 1e200}), BadValue);
  CHECK_THROWS_AS(fit({-1e-200, 0, 1e-200}), BadValue);
  CHECK(fixtures::near(fit({-1e100, 0, 1e100}).coef[0] * 1e100, 1.5, 1e-15));
  CHECK(fixtures::near(fit({-1e-100, 0, 1e-100}).coef[0] * 1e-100, 1.5, 1e-15));
}

TEST_CASE("misuse throws") {
  const std::vector<double> three(3, 1);
  const std::vector<double> negative{1, -1, 1};
  const std::vector<int> codes{0, 1, 2};
  Accumulator sums(1);
  CHECK_THROWS_AS(Accumulator(-1), std::invalid_argument);
  CHECK_THROWS_AS(Accumulator(1'000'000), TooManyFeatures);
  CHECK_THROWS_AS(solve(sums), std::invalid_argument);
  CHECK_THROWS_AS(sums.add(view(three), view(three.data(), 2)), std::invalid_argument);
  CHECK_THROWS_AS(sums.add(view(three.data(), 1, 3), view(three.data(), 1)), std::invalid_argument);
  CHECK_THROWS_AS(sums.add(Indicator{view(codes), 1}, view(three)), std::invalid_argument);
  CHECK_THROWS_AS(sums.add(view(three), view(three), {view(negative)}), BadValue);
  CHECK_THROWS_AS(sums.merge(Accumulator(2)), std::invalid_argument);
  CHECK_THROWS_AS(sums.select({1}), std::invalid_argument);
  CHECK_THROWS_AS(use_kernel("abacus"), std::invalid_argument);
  sums.add(view(codes), view(three));
  CHECK_THROWS_AS(solve(sums, {true, -1}), std::invalid_argument);
  CHECK_THROWS_AS(predict(solve(sums), view(three.data(), 1, 3)), std::invalid_argument);
}
