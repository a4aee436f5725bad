// From times to periods.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "inference/bartlett.hpp"

namespace gramian::detail {

/// The times of a series that lie on a grid of equal steps, each alone in its place.
struct Grid {
  /// Nothing unless the grid has at most `most` places. Times of `no_cluster` are left out.
  static std::optional<Grid> of(const std::int64_t* times, Index rows, Index most);

  /// The distance is a multiple of the step, so a product with the inverse of its odd part divides.
  [[nodiscard]] Index place(std::int64_t time) const {
    return static_cast<Index>(((static_cast<std::uint64_t>(time) - first) >> twos) * inverse);
  }

  std::uint64_t first;
  std::uint64_t step;
  Index size;
  bool in_order;                         ///< Whether each row is one step after the row before.
  std::vector<std::uint8_t> taken = {};  ///< Of each place, unless `in_order`.
  unsigned twos = 0;
  std::uint64_t inverse = 1;  ///< Modulo 2^64.
};

/// Numbers the periods of some times, from 0.
class Periods {
 public:
  /// Sorts the scores by unit and then by time. `day` is as in SerialOptions. With `numbered`, the
  /// times count periods already.
  Periods(std::vector<ScoreAt>& held, std::int64_t day, bool numbered);

  [[nodiscard]] std::uint64_t of(std::int64_t time) const;
  [[nodiscard]] double length() const { return rough_ * static_cast<double>(step_); }
  /// Those that some time is in, and those between them that none is in.
  [[nodiscard]] std::int64_t filled() const { return filled_; }
  [[nodiscard]] double gaps() const { return static_cast<double>(of(last_) - (filled_ - 1)); }

 private:
  /// Takes months, weeks or days of this length if the times lie near one each.
  bool try_rough(const std::vector<std::int64_t>& times, double length);

  std::int64_t first_ = 0;
  std::int64_t last_ = 0;
  std::int64_t filled_ = 0;
  /// A period is `step_` times this. Unless it is 1, times are rounded to it.
  double rough_ = 1;
  std::uint64_t step_ = 1;
};

}  // namespace gramian::detail
