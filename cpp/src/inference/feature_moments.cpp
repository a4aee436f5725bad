#include <algorithm>
#include <cmath>
#include <limits>

#include "gramian/moments.hpp"
#include "solve/system.hpp"

namespace gramian {

FeatureMoments feature_moments(const Accumulator& sums, WeightKind kind) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  const detail::System system(sums.state(), true);
  const Index size = sums.features();
  const double norm = sums.state().weight_norm;
  const double lost = kind == WeightKind::frequency ? 1
                      : sums.rows() == 1            ? sums.weight()
                                                    : norm / sums.weight() * norm;
  const double divisor = sums.weight() > lost ? sums.weight() - lost : nan;

  std::vector<double> lengths(size);
  for (Index j = 0; j < size; ++j) {
    const double length = std::sqrt(std::max(0.0, system(j, j).high));
    lengths[j] = length > system.noise[j] ? length : 0;
  }
  FeatureMoments out;
  out.mean.assign(system.mean.high.begin(), system.mean.high.begin() + size);
  out.covariance.resize(size * size);
  out.correlation.resize(size * size);
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const bool varies = lengths[i] > 0 && lengths[j] > 0;
      const double product = varies ? system(i, j).high : 0;
      const double cosine = i == j ? 1 : std::clamp(product / lengths[i] / lengths[j], -1.0, 1.0);
      for (const Index at : {i * size + j, j * size + i}) {
        out.covariance[at] = product / divisor;
        out.correlation[at] = varies ? cosine : nan;
      }
    }
  }
  return out;
}

}  // namespace gramian
