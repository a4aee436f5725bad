// The program's own use of Eigen: the decomposition that gramian uses, under other flags.
#include <Eigen/Cholesky>

double solve_with_eigen(double scale) {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, 32, 32>;
  const Matrix matrix = Matrix::Identity(20, 20) * scale;
  Eigen::VectorXd storage = Eigen::VectorXd::Ones(20);
  Eigen::Map<Eigen::VectorXd> values(storage.data(), 20);
  values = Eigen::LDLT<Matrix>(matrix).solve(values);
  return values.sum();
}
