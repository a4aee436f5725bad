// From times to periods.
#pragma once

#include <cstdint>
#include <vector>

#include "inference/bartlett.hpp"

namespace gramian::detail {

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
