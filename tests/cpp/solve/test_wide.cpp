// Fits from the rows, and leave-one-out, against the sums of the same rows.
#include <stdexcept>

#include "fixtures.hpp"

using namespace gramian;

namespace {

SolveOptions ridge(double alpha) {
  SolveOptions options;
  options.alpha = alpha;
  return options;
}

}  // namespace

TEST_CASE("a wide fit is that of the sums") {
  constexpr Index rows = 13;
  constexpr Index cols = 300;
  for (const double first_scale : {1.0, 1e3, 1e8}) {
    std::vector<double> values = fixtures::integers(rows * cols, 9, 1);
    for (Index i = 0; i < rows; ++i) values[i * cols] *= first_scale;
    const View x = view(values.data(), rows, cols);
    const View y = view(fixtures::integers(rows, 9, 2));
    const Wide wide(x, y);
    for (const double alpha : {0.0, 2.0}) {
      const Solution fit = solve(wide, ridge(alpha));
      const Solution expected = solve(Accumulator(cols).add(x, y), ridge(alpha));
      CHECK(fit.aliased == expected.aliased);
      CHECK(fixtures::near(fit.intercept[0], expected.intercept[0], 1e-11));
      for (Index j = 0; j < cols; ++j) CHECK(fixtures::near(fit.coef[j], expected.coef[j], 1e-12));
    }
    SolveOptions lasso;
    lasso.l1 = 1;
    const Solution fit = solve(wide, lasso);
    const Solution expected = solve(Accumulator(cols).add(x, y), lasso);
    for (Index j = 0; j < cols; ++j) CHECK(fixtures::near(fit.coef[j], expected.coef[j], 1e-12));
    lasso.l1 = 0;
    lasso.positive = true;
    CHECK_THROWS_AS(solve(wide, lasso), std::invalid_argument);
  }
}

TEST_CASE("leaving one out is a fold for each row") {
  constexpr Index rows = 40;
  for (const Index cols : {0, 3, 50}) {
    const std::vector<double> xs = fixtures::integers(rows * cols + 1, 9, 3);
    const std::vector<double> ys = fixtures::integers(rows, 9, 4);
    const View x = view(xs.data(), rows, cols);
    std::vector<Accumulator> blocks;
    std::vector<Fold> folds(rows);
    for (Index i = 0; i < rows; ++i) {
      blocks.push_back(Accumulator(cols).add(view(&xs[i * cols], 1, cols), view(&ys[i], 1)));
      for (Index k = 0; k < rows; ++k) (k == i ? folds[k].test : folds[k].train).push_back(i);
    }
    const Grid grid{{5, 0, 0.5, 100, 7, 9}};
    const std::vector<double> expected = cross_validate(blocks, folds, grid);
    const LeftOut closed =
        leave_one_out(Accumulator(cols).add(x, view(ys)), x, view(ys), grid.alphas);
    const std::vector<double> by_rows = cross_validate(Wide(x, view(ys)), folds, grid);
    for (std::size_t k = 0; k < expected.size(); ++k) {
      CHECK(fixtures::near(closed.by_row[k], expected[k], 1e-8));
      CHECK(fixtures::near(by_rows[k], expected[k], 1e-8));
    }
  }
}
