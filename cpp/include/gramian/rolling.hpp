// One regression for each window of consecutive rows.
//
// A window's sums are merged from sums of its own rows alone. Nothing is ever subtracted, so a row
// leaves no trace in the windows that do not hold it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/fits.hpp"

namespace gramian {

/// Rows that make up separate series, as the firms of a panel do. They may be interleaved. A row's
/// *position* is its number once the series are laid end to end, each in the order of its rows.
class Series {
 public:
  /// All rows are one series.
  Series() = default;
  /// One integer below `count` for each row, as in groups.hpp. A row whose label is negative is in
  /// no series, and gets no fit.
  Series(const View& labels, Index count, const Execution& execution = {});

  /// The number of labels, if there are any.
  [[nodiscard]] std::optional<Index> rows() const { return rows_; }
  /// How many of all these rows are in a series.
  [[nodiscard]] Index positions(Index rows) const {
    return rows_ ? static_cast<Index>(order_.size()) : rows;
  }
  /// Whether positions differ from rows.
  [[nodiscard]] bool moves_rows() const { return moves_rows_; }
  /// The row at position i, and the position where its series begins.
  [[nodiscard]] Index row(Index i) const { return moves_rows_ ? order_[i] : i; }
  [[nodiscard]] Index first(Index i) const { return rows_ ? firsts_[i] : 0; }

 private:
  std::optional<Index> rows_;
  bool moves_rows_ = false;
  std::vector<Index> order_;
  std::vector<Index> firsts_;
};

/// Window i ends with row i, and holds only rows of its series. Rows that are dropped, or have
/// weight 0, still take up their place.
class Windows {
 public:
  using Age = std::function<double(Index earlier, Index later)>;

  /// The last `length` rows. The first full one ends with row `length - 1`.
  static Windows of_rows(Index length, Series series = {});
  /// All rows so far. They are full once they have a row for each coefficient.
  static Windows expanding(Series series = {});
  /// The rows so far that are less than `span` older than the last. They are full once the first
  /// row has left. Throws std::invalid_argument if the times fall, or are not finite.
  static Windows of_time(const std::int64_t* times, Index rows, std::int64_t span,
                         Series series = {});
  static Windows of_time(const double* times, Index rows, double span, Series series = {});

  /// Halves a row's weight for every so many rows of its series by which it is older than the
  /// window's last. However old, it counts among the rows.
  Windows& set_halflife(double rows);
  /// The same for every so much time. Throws as `of_time` does.
  Windows& set_halflife(const std::int64_t* times, Index rows, double halflife);
  Windows& set_halflife(const double* times, Index rows, double halflife);

  /// The first row of window i. This and the next two count in the series' positions.
  [[nodiscard]] Index start(Index i) const {
    return kind_ == Kind::time ? starts_[i] : std::max(series_.first(i), i + 1 - length_);
  }
  /// Whether window i is to be fitted, if `used` of its rows count.
  [[nodiscard]] bool full(Index i, double used, Index coefficients) const {
    if (min_rows) return used >= static_cast<double>(*min_rows);
    if (kind_ == Kind::expanding) return used >= static_cast<double>(coefficients);
    const Index first = series_.first(i);
    return kind_ == Kind::rows ? i + 1 - first >= length_ : starts_[i] > first;
  }
  /// The half-lives between two rows of a series. Only for windows that forget.
  [[nodiscard]] double age(Index earlier, Index later) const { return age_(earlier, later); }
  /// Whether that follows from the number of rows between them.
  [[nodiscard]] bool ages_by_rows() const { return ages_by_rows_; }
  [[nodiscard]] bool forgets() const { return static_cast<bool>(age_); }
  [[nodiscard]] const Series& series() const { return series_; }
  /// Throws std::invalid_argument if these are windows of another number of rows.
  void require_rows(Index rows) const;

  /// If set, a window is full exactly when this many of its rows count.
  std::optional<Index> min_rows;

 private:
  enum class Kind : std::uint8_t { rows, expanding, time };
  Windows(Kind kind, Index length, Series series);
  template <class T>
  static Windows by_time(const T* times, Index rows, T span, Series series);
  template <class T>
  Windows& age_by(const T* times, Index rows, double halflife);

  Kind kind_;
  Index length_;
  Series series_;
  std::optional<Index> times_;  ///< Their number, if any were given.
  std::vector<Index> starts_;
  Age age_;
  bool ages_by_rows_ = false;
};

/// Fits each window, as accurately as `solve` would fit its rows alone. Writes row i's prediction
/// of target t, by the window of its series' previous row, to `predictions[i * targets + t]`: NaN
/// if that window has no fit or the row lacks a feature.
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
