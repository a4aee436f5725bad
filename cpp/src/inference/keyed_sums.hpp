// A hash table whose rows lie in one array, in order of arrival, so that the core can read them as
// a matrix and no result depends on the hash.
#pragma once

#include <cstdint>
#include <limits>
#include <stdexcept>

#include "gramian/robust.hpp"

namespace gramian::detail {

inline Index rows_of(const KeyedSums& table) { return static_cast<Index>(table.keys.size() / 2); }

/// The slot that holds this key's row, counted from 1, or else the empty one where it belongs.
inline std::uint32_t& slot_of(KeyedSums& table, std::int64_t a, std::int64_t b) {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  std::uint64_t hash = (static_cast<std::uint64_t>(a) * odd ^ static_cast<std::uint64_t>(b)) * odd;
  hash = (hash ^ hash >> 32U) * odd >> 32U;
  for (;; ++hash) {
    std::uint32_t& slot = table.slots[hash & (table.slots.size() - 1)];
    if (slot == 0) return slot;
    const std::int64_t* key = &table.keys[2 * (static_cast<std::size_t>(slot) - 1)];
    if (key[0] == a && key[1] == b) return slot;
  }
}

/// Leaves at most a quarter of the slots in use, so that most keys are found at the first try.
inline void reindex(KeyedSums& table) {
  if (rows_of(table) > std::numeric_limits<std::int32_t>::max() / 2) {
    throw std::invalid_argument("there are too many clusters");
  }
  std::size_t slots = 1024;
  while (slots <= 2 * table.keys.size()) slots *= 2;
  table.slots.assign(slots, 0);
  for (Index row = 0; row < rows_of(table); ++row) {
    slot_of(table, table.keys[2 * row], table.keys[2 * row + 1]) =
        static_cast<std::uint32_t>(row + 1);
  }
}

/// The number of this key's row. A new key gets one of `width` zeros.
inline Index row_of(KeyedSums& table, std::int64_t a, std::int64_t b, Index width) {
  if (table.slots.size() <= 2 * table.keys.size()) reindex(table);
  std::uint32_t& slot = slot_of(table, a, b);
  if (slot == 0) {
    table.sums.resize(table.sums.size() + width);
    table.keys.push_back(a);
    table.keys.push_back(b);
    slot = static_cast<std::uint32_t>(rows_of(table));
  }
  return static_cast<Index>(slot) - 1;
}

}  // namespace gramian::detail
