// Prints the seconds that one whole fit of 20 rows and 2 columns takes.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <gramian/gramian.hpp>
#include <iostream>
#include <vector>

int main() {
  constexpr int rows = 20;
  constexpr int repeats = 1000;
  std::vector<double> x;
  std::vector<double> y;
  for (int i = 0; i < rows; ++i) {
    x.insert(x.end(), {std::sin(i), std::cos(3 * i)});
    y.push_back(std::sin(i) + std::sin(7 * i));
  }
  std::chrono::duration<double> best{1};
  for (int run = 0; run < 50; ++run) {
    const auto start = std::chrono::steady_clock::now();
    for (int k = 0; k < repeats; ++k) {
      gramian::Accumulator sums(2);
      sums.add(gramian::view(x.data(), rows, 2, 2, 1), gramian::view(y));
      if (gramian::solve(sums).rank != 2) return 1;
    }
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  std::cout << best.count() / repeats << '\n';
}
