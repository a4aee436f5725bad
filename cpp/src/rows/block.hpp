// A cache-sized block of a batch, packed for the kernels. Everything about types, layouts, weights
// and missing values ends here: a row that is absent becomes a row of zeros.
#pragma once

#include <cstdint>
#include <optional>

#include "buffer.hpp"
#include "rows/batch.hpp"
#include "rows/entries.hpp"

namespace gramian::detail {

class Block {
 public:
  enum class Scale : std::uint8_t {
    roots,        ///< Rows are multiplied by the roots of their weights.
    roots_apart,  ///< Column 0 holds those roots, for `shift_and_scale` to apply.
    kept,         ///< Rows are left as they are, and column 0 holds 1 in those that count.
  };

  /// Leaves room for `spare_cols` columns after the batch's dense ones.
  explicit Block(const Batch& batch, Index spare_cols = 0);

  /// Packs `rows` rows from `first`, less `shift` (null for none), and starts to fetch those after
  /// them. Throws BadValue for a bad weight. Other bad values throw only where the rows have to be
  /// screened anyway, and otherwise show in the sums: call `refuse_bad_values` then.
  void read(Index first, Index rows, const double* shift, Scale scale);

  /// Subtracts `shift` from the columns after column 0, and multiplies them by column 0.
  void shift_and_scale(const double* shift, Index cols);

  /// Throws BadValue for the first value in rows [first, last) that cannot be used, if any.
  static void refuse_bad_values(const Batch& batch, Index first, Index last);

  /// Adds the rows that were read since the last call to the counts of `state`.
  void count_into(State& state);

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] double* column(Index j) const { return storage_.data() + (1 + j) * column_stride; }
  /// Null if the batch has none.
  [[nodiscard]] double* weights() const {
    return batch_.weights != nullptr ? storage_.data() : nullptr;
  }
  [[nodiscard]] Entries entries() const { return sparse_.entries(); }
  Lookahead& ahead() { return ahead_; }

 protected:
  /// Begins a read: fills column 0, and tells whether the rows must be screened.
  bool start(Index first, Index rows, Scale scale);
  void pack(const Batch::DensePart& part, const double* shift, const double* scales);
  /// Throws unless a row with this value may be left out.
  void reject(Index row, Index place, double value);
  /// Counts a row as dropped, unless it is absent already.
  void uncount(Index row);

  const Batch& batch_;  // NOLINT(*-non-private-member-variables-in-classes)

 private:
  bool weigh(Scale scale);
  /// Adds the last block's weights to `weight_norm_`, once no more of its rows can be dropped.
  void finish_weights();
  void screen();
  void clear_row(Index row);

  Buffer storage_;
  EntryReader sparse_;
  Lookahead ahead_{};
  Index row_bytes_ = 0;
  Index first_ = 0;
  Index rows_ = 0;
  bool always_screen_;
  std::int64_t kept_ = 0;
  std::int64_t dropped_ = 0;
  double log_weights_ = 0;
  double weight_norm_ = 0;
  /// The last block's squared weights, until it is finished, and those of its dropped rows.
  std::optional<double> squares_;
  double dropped_squares_ = 0;
};

}  // namespace gramian::detail
