// One regression for each window of consecutive rows.
//
// A window's sums are merged from sums of its own rows alone. Nothing is ever subtracted, so a row
// leaves no trace in the windows that do not hold it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/fits.hpp"

namespace gramian {

/// Window i ends with row i. Rows that are dropped, or have weight 0, still take up their place.
class Windows {
 public:
  /// The last `length` rows. The first full one ends with row `length - 1`.
  static Windows of_rows(Index length);
  /// All rows so far. They are full once they have a row for each coefficient.
  static Windows expanding();
  /// The rows so far that are less than `span` older than the last. They are full once the first
  /// row has left. Throws std::invalid_argument if the times fall, or are not finite.
  static Windows of_time(const std::int64_t* times, Index rows, std::int64_t span);
  static Windows of_time(const double* times, Index rows, double span);

  /// The first row of window i.
  [[nodiscard]] Index start(Index i) const {
    return kind_ == Kind::time ? starts_[i] : i < length_ ? 0 : i + 1 - length_;
  }
  /// Whether window i is to be fitted, if `used` of its rows count.
  [[nodiscard]] bool full(Index i, double used, Index coefficients) const;
  /// Throws std::invalid_argument if these are windows of another number of rows.
  void require_rows(Index rows) const;

  /// If set, a window is full exactly when this many of its rows count.
  std::optional<Index> min_rows;

 private:
  enum class Kind : std::uint8_t { rows, expanding, time };
  Windows(Kind kind, Index length, std::vector<Index> starts = {});

  Kind kind_;
  Index length_;
  std::vector<Index> starts_;
};

/// Fits each window, as accurately as `solve` would fit its rows alone. Writes row i's prediction
/// of target t by window i - 1 to `predictions[i * targets + t]`: NaN if that window has no fit or
/// the row lacks a feature.
void fit_rolling(const Columns& x, const Columns& y, const Windows& windows, const FitOutput& out,
                 double* predictions, const AddOptions& reading = {},
                 const FitOptions& options = {});

struct RollingFits : Fits {
  using Fits::Fits;
  std::vector<double> predictions;
};

/// The same, returned.
RollingFits fit_rolling(const Columns& x, const Columns& y, const Windows& windows,
                        const AddOptions& reading = {}, const FitOptions& options = {});

}  // namespace gramian
