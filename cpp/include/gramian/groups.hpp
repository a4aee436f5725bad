// One regression for each label, from rows in any order.
//
// `labels` is one column of whole numbers below `groups`, one for each row. A row whose label is
// negative, NaN or masked is in no group, and is not looked at.
#pragma once

#include <vector>

#include "gramian/accumulator.hpp"

namespace gramian {

/// The sums of each label's rows; empty ones where a label has none. Sums of several batches
/// combine label by label with `merge`. A BadValue names the row as it stands in `x`.
std::vector<Accumulator> accumulate_groups(const Columns& x, const Columns& y, const View& labels,
                                           Index groups, const AddOptions& options = {});

}  // namespace gramian
