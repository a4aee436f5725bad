// Reading the non-zeros of sparse and categorical columns, a block of rows at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "rows/batch.hpp"
#include "rows/compressed.hpp"

namespace gramian::detail {

class EntryReader {
 public:
  /// A value that is missing or infinite. It is left out of the entries.
  struct Flaw {
    Index row;  ///< In the block.
    Index place;
    double value;
  };

  explicit EntryReader(const Batch& batch);

  /// Throws std::invalid_argument for a code, an index or an offset that is out of range.
  void read(Index first, Index rows);

  [[nodiscard]] Entries entries() const {
    return {starts_.data(), columns_.data(), values_.data(), all_ones_, only_codes_};
  }
  [[nodiscard]] const std::vector<Flaw>& flaws() const { return flaws_; }

 private:
  /// One part's arrays for this block, as doubles.
  struct Raw {
    std::vector<double> by_row;  ///< Codes or offsets.
    std::vector<double> indices;
    std::vector<double> values;
    Band band;
  };

  static Index load(const Sparse& part, Index first, Index rows, Raw& raw);
  static Index load(const Indicator& part, Index first, Index rows, Raw& raw);
  void take(const Sparse& part, const Raw& raw, Index base, Index row);
  void take(const Indicator& part, const Raw& raw, Index base, Index row);
  bool take_codes(Index rows);
  bool take_whole(const Raw& raw, Index rows);
  void push(Index row, Index column, double value);
  void tidy_row(Index start);

  const Batch& batch_;
  std::vector<Raw> raw_;
  std::vector<Index> starts_;
  std::vector<std::int32_t> columns_;
  std::vector<double> values_;
  std::vector<Flaw> flaws_;
  Index count_ = 0;
  bool all_ones_ = true;
  bool only_codes_;
};

}  // namespace gramian::detail
