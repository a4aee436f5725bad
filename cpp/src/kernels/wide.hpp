// Double-doubles with one problem in each lane.
#pragma once

#include "kernels/lanes.hpp"
#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {

using Wide = Twofold<Vec>;

GRAMIAN_INLINE Wide widen(Vec x) { return {x, Vec(0.0)}; }
GRAMIAN_INLINE Vec vector_at(const double* p, Index offset) { return load(p + offset * lanes); }
GRAMIAN_INLINE Wide wide_at(const double* p, Index offset) {
  return {vector_at(p, offset), vector_at(p, offset + 1)};
}
GRAMIAN_INLINE void set_at(double* p, Index offset, Vec x) { store(p + offset * lanes, x); }
GRAMIAN_INLINE void set_at(double* p, Index offset, Wide x) {
  set_at(p, offset, x.high);
  set_at(p, offset + 1, x.low);
}

GRAMIAN_INLINE Wide choose(Truth which, Wide yes, Wide no) {
  return {choose(which, yes.high, no.high), choose(which, yes.low, no.low)};
}

/// 1 / x where `wanted`, and 0 elsewhere: one division, and a step of Newton's method.
GRAMIAN_INLINE Wide reciprocal(Truth wanted, Wide x) {
  const Vec first = Vec(1.0) / x.high;
  const Wide product = exact_product(first, x.high);
  const Vec rest = mul_add(-first, x.low, (Vec(1.0) - product.high) - product.low);
  const Wide inverse = normalised(first, first * mul_add(rest, rest, rest));
  return {only_if(wanted, inverse.high), only_if(wanted, inverse.low)};
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
