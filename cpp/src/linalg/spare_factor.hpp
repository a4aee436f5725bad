// The factor by which sums were judged, kept for the first solve, which then needs no other.
#pragma once

#include <atomic>
#include <optional>
#include <utility>
#include <vector>

#include "linalg/cholesky.hpp"

namespace gramian::detail {

/// A factor of D G D, where G is the Gram matrix of [1, X, ...] and D has `scale` on its diagonal.
/// Without its first row and column, it is a factor of X's products about their means.
struct ScaledFactor {
  Cholesky factor;
  std::vector<double> scale;
};

class SpareFactor {
 public:
  explicit SpareFactor(ScaledFactor factor) : factor_(std::move(factor)) {}

  /// Only the first caller gets it, so that sums do not go on holding its memory.
  std::optional<ScaledFactor> take() {
    if (taken_.exchange(true)) return std::nullopt;
    return std::move(factor_);
  }

 private:
  std::atomic<bool> taken_{false};
  ScaledFactor factor_;
};

}  // namespace gramian::detail
