// Keys of any kind as labels: whole numbers from 0, in the order in which the keys first appear. No
// label depends on a hash.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "gramian/execution.hpp"
#include "gramian/view.hpp"

namespace gramian {

/// Adds a word to a hash, which starts at 0. For a given hash it is one to one.
constexpr std::uint64_t hash_word(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
  return (hash ^ hash >> 32U) * 0xd6e8feb86659fd93U;
}

/// A hash table with open addressing, from keys to labels. The caller keeps the keys, and says with
/// `same(label)` whether the key that got a label is the one in question. It stores the
/// leading bits of each hash as a `Word`: 64 can spare comparing short keys, and 32 take half the
/// memory, but hold only 2^30 keys.
template <class Word>
class HashIndex {
 public:
  [[nodiscard]] Index size() const { return size_; }

  /// The key's label, or -1 if it has none.
  template <class Same>
  [[nodiscard]] Index find(std::uint64_t hash, Same same) const {
    return slots_[place(leading(hash), same)].label;
  }

  /// The key's label. A new key gets the next one, which is `size()` before the call.
  template <class Same>
  Index insert(std::uint64_t hash, Same same) {
    if (size_ == capacity_) grow();
    Slot& slot = slots_[place(leading(hash), same)];
    if (slot.label < 0) slot = {leading(hash), static_cast<Label>(size_++)};
    return slot.label;
  }

  /// Starts to load the memory that a search for this hash will need.
  void prefetch([[maybe_unused]] std::uint64_t hash) const {
#ifdef __GNUC__
    __builtin_prefetch(&slots_[leading(hash) >> spare_bits_]);
#endif
  }

 private:
  using Label = std::make_signed_t<Word>;
  struct Slot {
    Word hash = 0;
    Label label = -1;
  };
  static constexpr unsigned bits = 8 * sizeof(Word);

  static Word leading(std::uint64_t hash) { return static_cast<Word>(hash >> (64 - bits)); }

  template <class Same>
  [[nodiscard]] std::size_t place(Word hash, Same same) const {
    for (std::size_t at = hash >> spare_bits_;; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      if (slot.label < 0 || (slot.hash == hash && same(slot.label))) return at;
    }
  }
  void grow();

  std::vector<Slot> slots_ = std::vector<Slot>(2);
  unsigned spare_bits_ = bits - 1;  ///< The other bits name the slot where a search starts.
  Index size_ = 0;
  Index capacity_ = 0;
};

/// Keys that are equal where their bytes are. Row i's is the `size` bytes that lie `i * stride`
/// bytes after `data`; or, with `offsets`, the bytes from `offsets[i]` up to `offsets[i + 1]`.
struct Keys {
  const void* data = nullptr;
  Index rows = 0;
  Index size = 0;
  Index stride = 0;
  const std::int64_t* offsets = nullptr;
};

/// The labels of some keys, which must outlive it. Many threads may search it at once.
class KeyTable {
 public:
  /// Writes one label a row.
  KeyTable(const Keys& keys, Index* labels, const Execution& execution = {});

  /// Writes the labels of other keys, with -1 for one that is not in the table. Throws
  /// std::invalid_argument unless both have offsets, or both one size.
  void find(const Keys& keys, Index* labels, const Execution& execution = {}) const;

  /// The row where each label first appears.
  [[nodiscard]] const std::vector<Index>& firsts() const { return firsts_; }

 private:
  Keys keys_;
  HashIndex<std::uint64_t> index_;
  std::vector<Index> firsts_;
};

/// Writes one label a row, and returns the row where each first appears.
inline std::vector<Index> label_keys(const Keys& keys, Index* labels,
                                     const Execution& execution = {}) {
  return KeyTable(keys, labels, execution).firsts();
}

}  // namespace gramian
