// A hash table with open addressing, which holds each key's hash and label.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "gramian/groups.hpp"

namespace gramian {
namespace {

constexpr Index word = sizeof(std::uint64_t);
/// Keys are hashed this many ahead of being looked up, so that the table's cache misses overlap.
constexpr Index hashed_together = 256;
constexpr Index rows_per_poll = 1 << 18;

/// One to one for keys of at most a word.
std::uint64_t hash_of(const char* key, Index size) {
  std::uint64_t hash = 0;
  const auto mix = [&](std::uint64_t bits) {
    hash = (hash ^ bits) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ hash >> 32U) * 0xd6e8feb86659fd93U;
  };
  std::uint64_t bits = 0;
  for (; size >= word; size -= word, key += word) {
    std::memcpy(&bits, key, word);
    mix(bits);
  }
  if (size > 0) {
    bits = 0;
    for (Index k = 0; k < size; ++k) bits = bits << 8U | static_cast<std::uint8_t>(key[k]);
    mix(bits);
  }
  return hash;
}

class Table {
 public:
  explicit Table(const Keys& keys) : keys_(keys) {}

  [[nodiscard]] const char* key(Index row) const {
    return static_cast<const char*>(keys_.data) + row * keys_.stride;
  }

  Index label(Index row, std::uint64_t hash) {
    Slot& slot = find(hash, [&](Index label) {
      return keys_.size <= word || std::memcmp(key(firsts[label]), key(row), keys_.size) == 0;
    });
    if (slot.label >= 0) return slot.label;
    const auto label = static_cast<Index>(firsts.size());
    slot = {hash, label};
    firsts.push_back(row);
    // A table that still fits the cache is kept emptier, since most of its time is in collisions.
    if (firsts.size() * (slots_.size() < cached_slots ? 8 : 2) > slots_.size()) grow();
    return label;
  }

  std::vector<Index> firsts;

 private:
  struct Slot {
    std::uint64_t hash = 0;
    Index label = -1;
  };
  static constexpr std::size_t cached_slots = 1U << 16U;

  template <class Same>
  Slot& find(std::uint64_t hash, Same same) {
    for (std::size_t at = hash >> spare_bits_;; at = (at + 1) & (slots_.size() - 1)) {
      Slot& slot = slots_[at];
      if (slot.label < 0 || (slot.hash == hash && same(slot.label))) return slot;
    }
  }

  void grow() {
    std::vector<Slot> old(2 * slots_.size());
    old.swap(slots_);
    --spare_bits_;
    for (const Slot& slot : old) {
      if (slot.label >= 0) find(slot.hash, [](Index) { return false; }) = slot;
    }
  }

  const Keys& keys_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);
  unsigned spare_bits_ = 64 - 6;
};

}  // namespace

std::vector<Index> label_keys(const Keys& keys, Index* labels, const Execution& execution) {
  Table table(keys);
  std::vector<std::uint64_t> hashes(hashed_together);
  for (Index first = 0; first < keys.rows; first += hashed_together) {
    const Index count = std::min(hashed_together, keys.rows - first);
    for (Index i = 0; i < count; ++i) hashes[i] = hash_of(table.key(first + i), keys.size);
    for (Index i = 0; i < count; ++i) labels[first + i] = table.label(first + i, hashes[i]);
    if (first % rows_per_poll == 0 && execution.poll) execution.poll();
  }
  return std::move(table.firsts);
}

}  // namespace gramian
