// Rows of sums under pairs of integers. They lie in one array, in order of arrival, so that the
// core can read them as a matrix.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "gramian/robust.hpp"

namespace gramian::detail {

inline Index rows_of(const KeyedSums& table) { return static_cast<Index>(table.keys.size() / 2); }

inline std::uint64_t hash_pair(std::int64_t a, std::int64_t b) {
  constexpr std::uint64_t odd = 0xc2b2ae3d27d4eb4fU;
  return hash_word(static_cast<std::uint64_t>(b) * odd, static_cast<std::uint64_t>(a));
}

/// Calls for the slot of the key that comes some searches after key i of `count`, so that cache
/// misses overlap. key(i) gives a pair of integers.
template <class Key>
void fetch_ahead(const KeyedSums& table, Index i, Index count, Key key) {
  constexpr Index searches = 16;
  constexpr Index cached_keys = 1 << 14;
  if (table.index.size() < cached_keys || i + searches >= count) return;
  const auto [a, b] = key(i + searches);
  table.index.prefetch(hash_pair(a, b));
}

/// The number of this key's row. A new key gets one of `width` zeros.
inline Index row_of(KeyedSums& table, std::int64_t a, std::int64_t b, Index width) {
  const Index rows = rows_of(table);
  const std::uint64_t offset =
      rows == 0 ? 0 : static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(table.keys[0]);
  auto row = static_cast<Index>(offset);
  if (table.consecutive == rows && b == 0 && offset <= static_cast<std::uint64_t>(rows)) {
    table.consecutive = std::max(rows, row + 1);
  } else {
    for (Index known = table.index.size(); known < rows; ++known) {
      table.index.insert(hash_pair(table.keys[2 * known], table.keys[2 * known + 1]),
                         [](Index) { return false; });
    }
    row = table.index.insert(hash_pair(a, b), [&](Index known) {
      return table.keys[2 * known] == a && table.keys[2 * known + 1] == b;
    });
  }
  if (row == rows) {
    table.sums.resize(table.sums.size() + width);
    table.keys.push_back(a);
    table.keys.push_back(b);
  }
  return row;
}

}  // namespace gramian::detail
