// Rows of sums under pairs of integers. They lie in one array, in order of arrival, so that the
// core can read them as a matrix.
#pragma once

#include <cstdint>

#include "gramian/robust.hpp"

namespace gramian::detail {

inline Index rows_of(const KeyedSums& table) { return static_cast<Index>(table.keys.size() / 2); }

/// One to one in either integer, given the other.
inline std::uint64_t hash_pair(std::int64_t a, std::int64_t b) {
  constexpr std::uint64_t odd = 0xc2b2ae3d27d4eb4fU;
  return hash_word(static_cast<std::uint64_t>(b) * odd, static_cast<std::uint64_t>(a));
}

/// The number of this key's row. A new key gets one of `width` zeros.
inline Index row_of(KeyedSums& table, std::int64_t a, std::int64_t b, Index width) {
  const Index rows = rows_of(table);
  for (Index row = table.index.size(); row < rows; ++row) {
    table.index.insert(hash_pair(table.keys[2 * row], table.keys[2 * row + 1]),
                       [](Index) { return false; });
  }
  const Index row = table.index.insert(hash_pair(a, b),
                                       [&](Index known) { return table.keys[2 * known + 1] == b; });
  if (row == rows) {
    table.sums.resize(table.sums.size() + width);
    table.keys.push_back(a);
    table.keys.push_back(b);
  }
  return row;
}

}  // namespace gramian::detail
