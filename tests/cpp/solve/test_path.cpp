// Lasso, paths and cross-validation: closed forms, the optimality conditions and refitting.
#include <algorithm>
#include <stdexcept>

#include "fixtures.hpp"

using namespace gramian;

namespace {

struct Data {
  Data(Index height, Index width, unsigned seed)
      : rows(height),
        cols(width),
        x(fixtures::integers(rows * cols, 2, seed)),
        y(fixtures::integers(rows, 9, seed + 100)) {}

  [[nodiscard]] Accumulator sums(Index first, Index last) const {
    return Accumulator(cols).add(view(x.data() + first * cols, last - first, cols),
                                 view(y.data() + first, last - first));
  }

  [[nodiscard]] std::vector<double> residuals(const Solution& fit) const {
    std::vector<double> values = predict(fit, view(x.data(), rows, cols));
    for (Index i = 0; i < rows; ++i) values[i] = y[i] - values[i];
    return values;
  }

  Index rows;
  Index cols;
  std::vector<double> x;
  std::vector<double> y;
};

SolveOptions penalties(double alpha, double l1, bool positive = false) {
  SolveOptions options;
  options.alpha = alpha;
  options.l1 = l1;
  options.positive = positive;
  return options;
}

}  // namespace

TEST_CASE("orthogonal columns are soft thresholded") {
  const std::vector<double> x{1, 1, 1, -1, -1, 1, -1, -1};
  const std::vector<double> y{12, 14, 6, 8};  // 10 + 3 x0 - x1
  const Accumulator sums = Accumulator(2).add(view(x.data(), 4, 2), view(y));
  CHECK(solve(sums, penalties(0, 0.5)).coef == std::vector<double>{2.5, -0.5});
  CHECK(solve(sums, penalties(4, 2)).coef == std::vector<double>{0.5, 0});
  CHECK(solve(sums, penalties(0, 0, true)).coef == std::vector<double>{3, 0});
  CHECK(solve(sums, penalties(0, 2)).rss[0] == 20);
  CHECK(default_l1s(sums, 3).front() >= 3);
  CHECK(default_l1s(sums, 3).back() == 0);
}

TEST_CASE("wide designs meet the optimality conditions") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    const Data data(3 + seed, 40, seed);
    const SolveOptions options = penalties(0, 1e-3, seed % 2 == 1);
    const Solution fit = solve(data.sums(0, data.rows), options);
    const std::vector<double> residuals = data.residuals(fit);
    for (Index j = 0; j < data.cols; ++j) {
      double pull = 0;
      for (Index i = 0; i < data.rows; ++i) pull += data.x[i * data.cols + j] * residuals[i];
      pull /= static_cast<double>(data.rows) * options.l1;
      CHECK((options.positive ? pull : std::abs(pull)) <= 1 + 1e-9);
      CHECK((fit.coef[j] == 0 || fixtures::near(pull, fit.coef[j] > 0 ? 1 : -1, 1e-9)));
    }
  }
}

TEST_CASE("paths and folds equal single fits") {
  const Data data(150, 36, 1);
  const std::vector<Accumulator> blocks{data.sums(0, 50), data.sums(50, 100), data.sums(100, 150)};
  const std::vector<Fold> folds{{{0, 1}, {2}}, {{1, 2}, {0}}, {{}, {1}}};
  const Grid grid{{0, 10}, {0.1, 1, 0}};
  SolveOptions threaded;
  threaded.execution.threads = 3;
  const std::vector<double> errors = cross_validate(blocks, folds, grid, threaded);
  const std::vector<double> path = coefficient_path(data.sums(0, 100), grid);
  for (Index point = 0; point < 6; ++point) {
    const Solution fit =
        solve(data.sums(0, 100), penalties(grid.alphas[point / 3], grid.l1s[point % 3]));
    for (Index j = 0; j < data.cols; ++j) {
      CHECK(fixtures::near(path[point * data.cols + j], fit.coef[j], 1e-14));
    }
    const std::vector<double> residuals = data.residuals(fit);
    double squares = 0;
    for (Index i = 100; i < 150; ++i) squares += residuals[i] * residuals[i];
    CHECK(fixtures::near(errors[point * 3], squares / 50, 1e-11));
    CHECK(std::isnan(errors[point * 3 + 2]));
  }
}

TEST_CASE("misuse and cancelling") {
  const Accumulator sums = Data(20, 3, 1).sums(0, 20);
  CHECK_THROWS_AS(solve(sums, penalties(0, -1)), std::invalid_argument);
  CHECK_THROWS_AS(coefficient_path(sums, {{-1}, {0}}), std::invalid_argument);
  CHECK_THROWS_AS(default_alphas(sums, 1), std::invalid_argument);
  CHECK_THROWS_AS(cross_validate({}, {}, {}), std::invalid_argument);
  CHECK_THROWS_AS(cross_validate({sums}, {{{0}, {1}}}, {}), std::invalid_argument);
  CHECK_THROWS_AS(cross_validate({sums, Accumulator(2)}, {{{0}, {1}}}, {}), std::invalid_argument);
  SolveOptions options = penalties(0, 0.1);
  options.execution.poll = [] { throw std::runtime_error("cancelled"); };
  CHECK_THROWS_AS(solve(sums, options), std::runtime_error);
  CHECK_THROWS_AS(cross_validate({sums}, {{{0}, {0}}}, {}, options), std::runtime_error);
}
