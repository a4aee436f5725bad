#include "gramian/keys.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "machine.hpp"

namespace gramian {
namespace {

constexpr std::size_t word = sizeof(std::uint64_t);
/// Keys are hashed this many at a time, and their slots fetched this many searches ahead, so that
/// the table's cache misses overlap.
constexpr Index hashed_together = 1024;
constexpr Index fetched_ahead = 16;
constexpr Index rows_per_poll = 1 << 18;
/// A table up to this size fits the cache. It is kept emptier, since its time goes in collisions.
constexpr std::size_t cached_bytes = 1U << 21U;

std::string_view key_of(const Keys& keys, Index row) {
  const auto* bytes = static_cast<const char*>(keys.data);
  if (keys.offsets == nullptr) {
    return {bytes + row * keys.stride, static_cast<std::size_t>(keys.size)};
  }
  return {bytes + keys.offsets[row],
          static_cast<std::size_t>(keys.offsets[row + 1] - keys.offsets[row])};
}

template <class T>
std::uint64_t bits_at(const char* bytes) {
  T bits = 0;
  std::memcpy(&bits, bytes, sizeof bits);
  return bits;
}

/// One to one among keys of one size, if that is at most a word. The last reads overlap earlier
/// ones, which spares a loop over bytes.
std::uint64_t hash_of(std::string_view key) {
  const std::size_t size = key.size();
  const char* bytes = key.data();
  std::uint64_t hash = size << 56U;
  std::uint64_t last = 0;
  if (size >= word) {
    for (std::size_t at = 0; at + word < size; at += word) {
      hash = hash_word(hash, bits_at<std::uint64_t>(bytes + at));
    }
    last = bits_at<std::uint64_t>(bytes + size - word);
  } else if (size >= 4) {
    last = bits_at<std::uint32_t>(bytes) | bits_at<std::uint32_t>(bytes + size - 4) << 32U;
  } else if (size > 0) {
    for (const std::size_t at : {std::size_t{0}, size / 2, size - 1}) {
      last = last << 8U | bits_at<std::uint8_t>(bytes + at);
    }
  }
  return hash_word(hash, last);
}

/// Calls search(row, hash, same) for each of `keys`. `firsts` are rows of `known`.
template <class Search>
void for_keys(const Keys& keys, const Keys& known, const std::vector<Index>& firsts,
              const HashIndex<std::uint64_t>& index, const Execution& execution, Search search) {
  const bool hash_decides = keys.offsets == nullptr && keys.size <= static_cast<Index>(word);
  std::array<std::uint64_t, hashed_together + fetched_ahead> hashes{};
  for (Index first = 0; first < keys.rows; first += hashed_together) {
    const Index count = std::min(hashed_together, keys.rows - first);
    for (Index i = 0; i < count; ++i) hashes[i] = hash_of(key_of(keys, first + i));
    for (Index i = 0; i < count; ++i) {
      index.prefetch(hashes[i + fetched_ahead]);
      search(first + i, hashes[i], [&](Index label) {
        return hash_decides || key_of(known, firsts[label]) == key_of(keys, first + i);
      });
    }
    if (first % rows_per_poll == 0 && execution.poll) execution.poll();
  }
}

}  // namespace

template <class Word>
void HashIndex<Word>::grow() {
  if (spare_bits_ == 1) throw std::invalid_argument("there are too many distinct keys");
  const std::size_t count = 2 * slots_.size();
  std::vector<Slot> old;
  old.reserve(count);
  detail::prefer_huge_pages(old.data(), count * sizeof(Slot));
  old.resize(count);
  old.swap(slots_);
  --spare_bits_;
  for (const Slot& slot : old) {
    if (slot.label >= 0) slots_[place(slot.hash, [](Index) { return false; })] = slot;
  }
  capacity_ = std::max(
      size_ + 1,
      static_cast<Index>(count * sizeof(Slot) <= cached_bytes ? count / 5 : count / 8 * 5));
}

template void HashIndex<std::uint32_t>::grow();
template void HashIndex<std::uint64_t>::grow();

KeyTable::KeyTable(const Keys& keys, Index* labels, const Execution& execution) : keys_(keys) {
  for_keys(keys, keys_, firsts_, index_, execution, [&](Index row, std::uint64_t hash, auto same) {
    const Index next = index_.size();
    labels[row] = index_.insert(hash, same);
    if (labels[row] == next) firsts_.push_back(row);
  });
}

void KeyTable::find(const Keys& keys, Index* labels, const Execution& execution) const {
  if ((keys.offsets == nullptr) != (keys_.offsets == nullptr) || keys.size != keys_.size) {
    throw std::invalid_argument("the keys are not laid out as the table's are");
  }
  for_keys(keys, keys_, firsts_, index_, execution, [&](Index row, std::uint64_t hash, auto same) {
    labels[row] = index_.find(hash, same);
  });
}

}  // namespace gramian
