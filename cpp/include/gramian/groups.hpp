// One regression for each label, from rows in any order.
//
// `labels` is one column of whole numbers below `groups`, one for each row. A row whose label is
// negative, NaN or masked is in no group, and is not looked at.
#pragma once

#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/fits.hpp"
#include "gramian/keys.hpp"

namespace gramian {

/// The sums of each label's rows; empty ones where a label has none. Sums of several batches
/// combine label by label with `merge`. A BadValue names the row as it stands in `x`.
std::vector<Accumulator> accumulate_groups(const Columns& x, const Columns& y, const View& labels,
                                           Index groups, const AddOptions& options = {});

/// Fits each label's rows, as accurately as `solve` would fit them alone. Unlike the function
/// above it keeps no sums, so a million groups cost little more than their rows.
void fit_groups(const Columns& x, const Columns& y, const View& labels, Index groups,
                const FitOutput& out, const AddOptions& reading = {},
                const FitOptions& options = {});

/// The same, returned.
Fits fit_groups(const Columns& x, const Columns& y, const View& labels, Index groups,
                const AddOptions& reading = {}, const FitOptions& options = {});

/// Fits each of these sums, which must all have `features` features and `targets` targets.
void fit_sums(const std::vector<const Accumulator*>& sums, Index features, Index targets,
              const FitOutput& out, const FitOptions& options = {},
              const Execution& execution = {});

/// All that GroupSums holds. With p features and targets, a group takes (p + 1)(p + 2) + 2 doubles.
struct GroupState {
  Index features = 0;
  Index targets = 0;
  /// As in State: once for all groups, or for each in turn if their rows came in several types.
  std::vector<double> rounding;
  std::vector<double> moments;  ///< Each group's counts, means and products about the means.
};

/// The sums of very many groups in one array, for rows that come in batches. It is far faster than
/// an Accumulator for each, if the groups are small.
class GroupSums {
 public:
  GroupSums(Index groups, Index features, Index targets = 1);
  /// Takes back what `state()` gave. Throws std::invalid_argument if it is not consistent.
  explicit GroupSums(GroupState state);

  /// If this throws BadValue or is interrupted, some of the rows may have been added.
  GroupSums& add(const Columns& x, const Columns& y, const View& labels,
                 const AddOptions& options = {});

  /// Adds group g of `other` to group `labels[g]`; no two labels may be equal. Feature j is its
  /// `features[j]`, or all zeros where that is -1.
  GroupSums& merge(const GroupSums& other, const std::vector<Index>& labels,
                   const std::vector<Index>& features, const Execution& execution = {});

  void fit(const FitOutput& out, const FitOptions& options = {},
           const Execution& execution = {}) const;

  [[nodiscard]] Index groups() const;
  [[nodiscard]] const GroupState& state() const { return state_; }

 private:
  GroupState state_;
};

}  // namespace gramian
