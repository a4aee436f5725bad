// One regression for each label, from rows in any order.
//
// `labels` is one column of whole numbers below `groups`, one for each row. A row whose label is
// negative, NaN or masked is in no group, and is not looked at.
#pragma once

#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/fits.hpp"

namespace gramian {

/// Keys of any plain type: row i's is the `size` bytes that lie `i * stride` bytes after `data`.
struct Keys {
  const void* data = nullptr;
  Index rows = 0;
  Index size = 0;
  Index stride = 0;
};

/// Writes one label a row, the same for keys of the same bytes, counting from 0 in the order in
/// which they first appear. Returns the row where each does.
std::vector<Index> label_keys(const Keys& keys, Index* labels, const Execution& execution = {});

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

}  // namespace gramian
