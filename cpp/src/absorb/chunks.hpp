// Loops over a few columns at once, whose number is known when compiling, and over a few parts of
// the rows, whose number does not depend on the threads.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <type_traits>

#include "gramian/view.hpp"

namespace gramian::detail {

template <int N>
using Lanes = Eigen::Array<double, N, 1>;

template <int N>
Eigen::Map<const Lanes<N>> lanes_at(const double* values) {
  return Eigen::Map<const Lanes<N>>(values);
}
template <int N>
Eigen::Map<Lanes<N>> lanes_at(double* values) {
  return Eigen::Map<Lanes<N>>(values);
}

template <int N>
using Width = std::integral_constant<int, N>;

/// Calls action(Width<N>(), first) for runs of N columns that cover `columns`.
template <class Action>
void for_chunks(Index columns, Action action) {
  Index first = 0;
  for (; first + 8 <= columns; first += 8) action(Width<8>(), first);
  if (first + 4 <= columns) action(Width<4>(), std::exchange(first, first + 4));
  if (first + 3 == columns) return action(Width<3>(), first);
  if (first + 2 == columns) return action(Width<2>(), first);
  if (first + 1 == columns) action(Width<1>(), first);
}

/// Into how many parts to cut rows, where each part sums into `levels` rows of its own. More parts
/// keep more threads busy, and each costs that memory.
inline Index parts_for(Index rows, Index levels) {
  Index parts = 1;
  while (parts < 16 && rows >= 2 * parts * std::max<Index>(4 * levels, 20000)) parts *= 2;
  return parts;
}

/// Rows that are looked ahead, to hide the wait for a level's memory.
inline constexpr Index fetch_distance = 16;

inline void fetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#endif
}

}  // namespace gramian::detail
