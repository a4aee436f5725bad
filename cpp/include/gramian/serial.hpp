// Errors that hold when the noise is correlated over time. With s(t) the score of period t, the
// meat is the sum over all pairs of periods of max(0, 1 - |t - u| / (lags + 1)) s(t) s(u)'. The
// factor is T / (T - 1) * (n - 1) / df_resid, for the T periods that have rows, and tests have
// T - 1 degrees of freedom. The cost does not depend on the lags.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "gramian/robust.hpp"

namespace gramian {

enum class Serial : std::uint8_t {
  newey_west,      ///< Rows are correlated within a unit, which has one row a period at most.
  driscoll_kraay,  ///< All rows are correlated, and a period has any number of them.
};

inline constexpr std::int64_t max_lags = std::numeric_limits<std::int32_t>::max();

/// Each pointer holds one value a row. Only rows that the fit left out may have `no_cluster`.
struct Times {
  /// Without it, each row is the period after the row before, through all batches and merges.
  const std::int64_t* time = nullptr;
  const std::int64_t* unit = nullptr;  ///< Without it, the rows are one series.
};

struct SerialOptions {
  std::optional<std::int64_t> lags = {};  ///< In periods; by default floor(T^(1/4)).
  /// A period is the longest step that all times are whole steps apart by. If the times are dates,
  /// this is the length of a day in them, and months, weeks and days that vary a little in length
  /// count as steps too.
  std::int64_t day = 0;
  Execution execution = {};
};

/// A month's mean length, in days.
inline constexpr double days_per_month = 365.2425 / 12;

struct SerialErrors {
  std::vector<Covariance> covariances;  ///< One a target.
  std::int64_t lags = 0;
  double period = 1;  ///< Its length, in the units of the times.
  double gaps = 0;    ///< The periods that have no row, among those that the times span.
};

/// Two rows of one unit have the same time.
class RepeatedTime : public std::invalid_argument {
 public:
  RepeatedTime(std::int64_t time, std::int64_t unit);

  std::int64_t time;
  std::int64_t unit;
};

/// Rows of scores, equally long, each under a time and a unit. Copies share the scores.
struct TimedScores {
  std::vector<std::int64_t> keys;
  std::shared_ptr<const std::vector<double>> scores;
};

/// All that SerialSums holds.
struct SerialState {
  Serial kind = Serial::newey_west;
  Tally tally;
  Index width = 0;
  std::int64_t numbered = 0;  ///< The rows that came without times, absent ones included.
  std::vector<TimedScores> runs;
};

/// A second pass over the fitted rows, in any batches and in any order. It holds a score for each
/// period under Driscoll-Kraay, and for each row under Newey-West. A call that throws leaves it as
/// it was.
class SerialSums {
 public:
  explicit SerialSums(Serial kind) { state_.kind = kind; }
  /// Takes back what `state()` gave. Throws std::invalid_argument if it is not consistent.
  explicit SerialSums(SerialState state);

  SerialSums& add(Estimator fit, const Columns& x, const Columns& y, const AddOptions& options = {},
                  const Times& times = {});

  /// Unless `units` is empty, the other's unit u becomes `units[u]`.
  SerialSums& merge(const SerialSums& other, const std::vector<std::int64_t>& units = {});

  /// Throws RepeatedTime, and std::invalid_argument unless the rows were the fitted ones.
  [[nodiscard]] SerialErrors finish(Estimator fit, const SerialOptions& options = {}) const;

  [[nodiscard]] const SerialState& state() const { return state_; }

 private:
  SerialState state_;
};

/// Newey-West errors where all fitted rows are at hand and each is the period after the one before.
/// It holds no scores. A row that the fit left out is a gap.
SerialErrors newey_west(Estimator fit, const Columns& x, const Columns& y,
                        std::optional<std::int64_t> lags = {}, const AddOptions& options = {});

/// Likewise for rows that have times, in any order; the result is that of SerialSums. It is quicker
/// where most periods have a row, and holds no scores if the rows are one period apart, in order.
SerialErrors newey_west(Estimator fit, const Columns& x, const Columns& y, const std::int64_t* time,
                        const SerialOptions& serial, const AddOptions& options = {});

}  // namespace gramian
