// Cutting rows into a few parts, whose number does not depend on the threads.
#pragma once

#include <algorithm>

#include "gramian/view.hpp"

namespace gramian::detail {

/// Into how many parts to cut rows, where each part sums into `levels` rows of its own. More parts
/// keep more threads busy, and each costs that memory.
inline Index parts_for(Index rows, Index levels) {
  Index parts = 1;
  while (parts < 16 && rows >= 2 * parts * std::max<Index>((parts < 2 ? 4 : 32) * levels, 20000))
    parts *= 2;
  return parts;
}

}  // namespace gramian::detail
