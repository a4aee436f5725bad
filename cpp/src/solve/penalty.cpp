#include "solve/penalty.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

namespace gramian::detail {
namespace {

/// A gradient within this share of its largest possible value from the threshold may be a tie. More
/// would only cost time, since each such column is then tested for dependence.
constexpr double near_share = 1e-10;
/// Beyond any gradient, yet small enough for exact products.
constexpr double largest_threshold = 1e295;

}  // namespace

void require_penalty(const char* name, double value) {
  if (!(value >= 0 && std::isfinite(value))) {
    throw std::invalid_argument(std::string(name) + " must be finite and not negative");
  }
}

void require_one_each(const std::vector<double>& alphas, Index targets) {
  if (static_cast<Index>(alphas.size()) != targets) {
    throw std::invalid_argument("there are " + std::to_string(alphas.size()) + " alphas for " +
                                std::to_string(targets) + " targets");
  }
}

Penalised::Penalised(const System& whole, Index which, const SolveOptions& options)
    : system(&whole),
      target(which),
      ridge(options.alpha),
      threshold(std::max(1.0, whole.weight.high) * options.l1 < largest_threshold
                    ? whole.weight * options.l1
                    : DD{largest_threshold, 0}),
      positive(options.positive) {}

std::vector<Candidate> find_candidates(const Penalised& problem, const DDVector& coef) {
  const System& system = *problem.system;
  const std::vector<double>& resolution = system.resolution_under(problem.ridge);
  const Index y = problem.size() + problem.target;
  const double y_length = std::sqrt(std::abs(system(y, y).high));
  double residual_noise = system.noise[y];
  for (Index j = 0; j < problem.size(); ++j) {
    residual_noise += std::abs(coef.high[j]) * system.noise[j];
  }

  const DDVector fitted = multiply(system.gram.from(), coef);
  std::vector<Candidate> candidates;
  for (Index j = 0; j < problem.size(); ++j) {
    if (coef.high[j] != 0) continue;
    const double sign = problem.positive || (system(y, j) - fitted[j]).high >= 0 ? 1 : -1;
    const double excess = sign * (problem.side(j, sign) - fitted[j]).high;
    const double length = std::sqrt(std::abs(system(j, j).high));
    if (excess > system.noise[j] * residual_noise && length > 0) {
      candidates.push_back({j, sign, excess / length});
    } else if (-excess <= (near_share * length + resolution[j]) * y_length) {
      candidates.push_back({j, sign, 0});
    }
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.excess > b.excess; });
  return candidates;
}

}  // namespace gramian::detail
