// The features' means, covariances and correlations, from the sums alone.
#pragma once

#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/inference.hpp"

namespace gramian {

struct FeatureMoments {
  std::vector<double> mean;
  /// Features by features. The weighted products about the means are divided by W - 1 for frequency
  /// weights whose sum is W, and otherwise by W - sum(w^2) / W. NaN unless that is positive.
  std::vector<double> covariance;
  std::vector<double> correlation;  ///< Likewise; NaN for a constant feature.
};

/// An offset costs them no digits. Throws as `solve` does.
FeatureMoments feature_moments(const Accumulator& sums, WeightKind kind = WeightKind::precision);

}  // namespace gramian
