// What a view borrows, and what it keeps alive.
#include <Eigen/Core>
#include <Eigen/SparseCore>

#include "fixtures.hpp"

using namespace gramian;

namespace {

const Eigen::VectorXd& counts() {
  static const Eigen::VectorXd values{{1, 2, 3}};
  return values;
}

double weight_of(const AddOptions& options) {
  const std::vector<double> litter(3, -1);  // Likely to land where a freed temporary was.
  return Accumulator(1).add(view(litter), view(litter), options).weight();
}

}  // namespace

TEST_CASE("a stored view keeps its temporary alive") {
  AddOptions options;
  options.weights = view((2 * counts()).eval());
  CHECK(weight_of(options) == 12);
  options.weights = view(Eigen::Vector3f(1, 1, 2));
  CHECK(weight_of(options) == 4);
  options.weights = view(std::vector<double>{4, 5, 6});
  CHECK(weight_of(options) == 15);

  const std::weak_ptr<const void> temporary = options.weights->owner;
  std::optional<Columns> columns(*options.weights);
  options.weights.reset();
  CHECK(!temporary.expired());
  columns.reset();
  CHECK(temporary.expired());
}

TEST_CASE("a temporary can go straight into a call") {
  const Solution fit =
      solve(Accumulator(1).add(view(std::vector<int>{1, 2, 3}), view((5 * counts()).eval()),
                               {view(counts().cwiseAbs().eval())}));
  CHECK(fit.coef[0] == 5);
}

TEST_CASE("named objects and their blocks are not copied") {
  Eigen::MatrixXd table(3, 4);
  std::vector<double> column(3);
  CHECK(view(table).data == table.data());
  CHECK(view(table.rightCols(2)).data == &table(0, 2));
  CHECK(view(std::as_const(table).row(1).transpose()).data == &table(1, 0));
  CHECK(view(column).data == column.data());
}

TEST_CASE("Eigen's sparse matrices of either order are read in place") {
  constexpr Index rows = 90'000;
  Eigen::MatrixXd dense(rows, 3);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < 3; ++j) dense(i, j) = static_cast<double>(i % (2 + j));
  }
  dense.col(0).head(1000).setConstant(3);
  const Eigen::VectorXd y = (dense * Eigen::Vector3d(2, -1, 4)).array() + 7;
  const auto check = [&](const auto& matrix) {
    const Sparse x = sparse(matrix);
    CHECK(x.values.data == matrix.valuePtr());
    const Solution fit = solve(Accumulator(3).add(x, view(y)));
    CHECK(fit.coef == std::vector<double>{2, -1, 4});
    CHECK(predict(fit, x) == std::vector<double>(y.begin(), y.end()));
    CHECK(predict(fit, by_rows(x)) == predict(fit, x));
  };
  Eigen::SparseMatrix<double> by_columns = dense.sparseView();
  check(by_columns);
  check(Eigen::SparseMatrix<double, Eigen::RowMajor, Index>(by_columns));
  by_columns.uncompress();
  CHECK_THROWS_AS(sparse(by_columns), std::invalid_argument);
}
