// Rows and their moments, for as many small problems at once as a vector has lanes.
#pragma once

#include <vector>

#include "buffer.hpp"
#include "kernels/lanes.hpp"
#include "rows/batch.hpp"
#include "rows/entries.hpp"

namespace gramian::detail {

/// That of a batch or a state.
template <class Counted>
MomentShape shape_of(const Counted& columns) {
  return {columns.features, columns.features + columns.targets};
}

/// One lane of an array of vectors.
struct Lane {
  double* data;
  Index stride;
  double& operator[](Index i) const { return data[i * stride]; }
};

/// `count` arrays of `length` vectors each, not initialised.
class LaneArrays {
 public:
  explicit LaneArrays(Index length, Index count = 1)
      : lanes_(kernels().lanes), length_(length), storage_(count * length * lanes_) {}

  [[nodiscard]] double* operator[](Index k) const { return storage_.data() + k * length_ * lanes_; }
  [[nodiscard]] Lane lane(Index lane, Index k = 0) const { return {(*this)[k] + lane, lanes_}; }
  [[nodiscard]] Index length() const { return length_; }
  /// Zeros are moments of no rows, and absent rows.
  void clear(Index k = 0) const;
  void copy(Lane from, Lane to) const {
    for (Index i = 0; i < length_; ++i) to[i] = from[i];
  }

 private:
  Index lanes_;
  Index length_;
  Buffer storage_;
};

/// A block of a batch as the rows of lanes.hpp. Unlike a Block it is dense, and keeps the values of
/// rows that do not count, which can still be predicted.
class RowReader {
 public:
  explicit RowReader(const Batch& batch);

  /// Writes rows [first, last) to `out`, each `step` doubles after the last. Throws BadValue.
  void copy(Index first, Index last, Lane out, Index step);
  /// Packs the block that starts with row `first`. Throws BadValue.
  void read(Index first);
  [[nodiscard]] double* column(Index place) const { return block_.data() + place * column_stride; }

 private:
  void expand_sparse(Index rows);
  void screen(Index rows);

  const Batch& batch_;
  Index cols_;
  Buffer block_;
  EntryReader sparse_;
  Index first_ = -1;
};

/// Rows [first, last).
struct Range {
  Index first = 0;
  Index last = 0;
  [[nodiscard]] Index size() const { return last - first; }
};
using Ranges = std::vector<Range>;

class Forgetting;

/// Sums a range of rows in each lane. Lanes beyond the last range are left as they are.
class LaneSummer {
 public:
  /// The most rows that `load` takes.
  static constexpr Index depth = block_rows + 1;

  explicit LaneSummer(MomentShape shape)
      : shape_(shape), rows_(1 + shape.size, depth), work_(4 * shape.size) {}

  /// Loads each range's rows, from its last one down if `backwards`, and pads them with absent
  /// rows to `least` or to the longest. Returns that number.
  Index load(RowReader& reader, const Ranges& ranges, bool backwards = false, Index least = 0);
  [[nodiscard]] double* row(Index k) const { return rows_[k]; }

  /// to = from + loaded row k.
  void add_row(double* to, const double* from, Index k) const {
    kernel_.add_row(to, from, rows_[k], shape_, work_[0]);
  }
  void merge(double* to, const double* a, const double* b) const {
    kernel_.merge_moments(to, a, b, shape_, work_[0]);
  }
  /// to = from, with the weights in each of the first `count` lanes times factor(lane).
  template <class Factor>
  void scale(const LaneArrays& to, const double* from, Index count, Factor factor) const {
    for (Index lane = 0; lane < kernel_.lanes; ++lane)
      work_[0][lane] = lane < count ? factor(lane) : 1;
    kernel_.scale_moments(to[0], from, work_[0], shape_.size, to.length());
  }
  /// Weights the loaded rows of each range as of the last row of that lane's range in `as_of`.
  void age(const Forgetting& forgetting, const Ranges& ranges, const Ranges& as_of,
           bool backwards = false) const;
  /// Adds ranges of any length to `moments`. With `forgetting`, their rows are aged as above.
  void add(double* moments, RowReader& reader, Ranges ranges,
           const Forgetting* forgetting = nullptr, const Ranges& as_of = {});

 private:
  const Kernels& kernel_ = kernels();
  MomentShape shape_;
  LaneArrays rows_;
  LaneArrays work_;
};

}  // namespace gramian::detail
