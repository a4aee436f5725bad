// The rank rule. A column's residual on other columns is a combination r = sum v_i x_i. Rounding
// may have moved each x_i by a length called its *resolution*, and so r by up to
//
//     tolerance = sum |v_i| resolution_i.
//
// A column whose residual is no longer than that is *aliased*. Rescaling a column changes nothing.
#pragma once

#include <algorithm>
#include <cmath>

#include "gramian/view.hpp"

namespace gramian::detail {

/// A column's resolution as a share of its length, given its type's unit roundoff. Doubles have
/// often been through a few operations before they are fitted; narrower types have usually been
/// rounded once, from doubles.
constexpr double relative_resolution(double roundoff) {
  return std::max(16 * 0x1p-53, 2 * roundoff);
}

/// The tolerance of a column of resolution `own`, whose coefficients on `count` others are `coef`.
/// resolution(i) gives theirs, and may be infinite where the coefficient is 0.
template <class Resolution>
double rank_tolerance(double own, const double* coef, Index count, Resolution resolution) {
  for (Index i = 0; i < count; ++i) {
    if (coef[i] != 0) own += std::abs(coef[i]) * resolution(i);
  }
  return own;
}

}  // namespace gramian::detail
