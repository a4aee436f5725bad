// Fits a cubic in the year, which comes out right only if gramian's arithmetic is intact. With an
// argument, it also runs the part of the program that needs a wider instruction set.
#include <cmath>
#include <gramian/gramian.hpp>
#include <iostream>
#include <vector>

double solve_with_eigen(double scale);

int main(int count, char**) {
  std::vector<double> x;
  std::vector<double> y;
  for (int row = 0; row < 100000; ++row) {
    const double year = 1990 + row % 281 * 0.125;
    x.insert(x.end(), {year, year * year, year * year * year});
    y.push_back(7 + year * (5 + year * (3 + year * 2)));
  }
  for (const std::string& kernel : gramian::available_kernels()) {
    gramian::use_kernel(kernel);
    gramian::Accumulator sums(3);
    sums.add(gramian::view(x.data(), 100000, 3), gramian::view(y));
    const gramian::Solution cubic = gramian::solve(sums);
    if (!(std::abs(cubic.coef[0] - 5) < 1e-9 && gramian::solve(sums.select({0})).rank == 1)) {
      std::cerr << kernel << " gives " << cubic.coef[0] << " for 5\n";
      return 1;
    }
  }
  return count > 1 && solve_with_eigen(4) != 5 ? 1 : 0;
}
