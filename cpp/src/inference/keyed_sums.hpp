// Rows of sums under pairs of integers. They lie in one array, in order of arrival, so that the
// core can read them as a matrix.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "double_double.hpp"
#include "gramian/robust.hpp"
#include "prefetch.hpp"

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

/// Indexes the rows that were added without it.
inline void complete_index(KeyedSums& table) {
  for (Index row = table.index.size(); row < rows_of(table); ++row) {
    table.index.insert(hash_pair(table.keys[2 * row], table.keys[2 * row + 1]),
                       [](Index) { return false; });
  }
}

/// How far (a, b) lies after the table's first key among consecutive keys; below 0 if not at all.
inline Index offset_of(const KeyedSums& table, std::int64_t a, std::int64_t b) {
  const auto first = static_cast<std::uint64_t>(table.keys.empty() ? a : table.keys[0]);
  return b == 0 ? static_cast<Index>(static_cast<std::uint64_t>(a) - first) : -1;
}

/// Adds a key that the table lacks, but not yet its sums.
inline Index append_key(KeyedSums& table, std::int64_t a, std::int64_t b) {
  const Index row = rows_of(table);
  if (table.consecutive == row && offset_of(table, a, b) == row) ++table.consecutive;
  table.keys.push_back(a);
  table.keys.push_back(b);
  return row;
}

/// The number of this key's row. A new key gets one of `width` zeros.
GRAMIAN_INLINE Index row_of(KeyedSums& table, std::int64_t a, std::int64_t b, Index width) {
  const Index rows = rows_of(table);
  Index row = table.consecutive == rows ? offset_of(table, a, b) : -1;
  if (row < 0 || row > rows) {
    if (table.index.size() < rows) complete_index(table);
    row = table.index.insert(hash_pair(a, b), [&](Index known) {
      return table.keys[2 * known] == a && table.keys[2 * known + 1] == b;
    });
  }
  if (row < rows) return row;
  if (width > 0) table.sums.resize(table.sums.size() + width);
  return append_key(table, a, b);
}

}  // namespace gramian::detail
