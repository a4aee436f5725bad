#include "grouping.hpp"

#include <array>
#include <stdexcept>
#include <string>
#include <utility>

#include "pass.hpp"

namespace gramian::detail {
namespace {

constexpr double cycles_per_row = 10;

/// Calls action(row, label) for the rows in [first, last) that are in a group.
template <class Action>
void for_labels(const View& labels, Index first, Index last, Index groups, Action action) {
  std::array<double, column_stride> values;  // NOLINT(*-member-init): filled before it is read.
  for_blocks(first, last, [&](Index start, Index rows) {
    read_column(labels, start, rows, values.data());
    for (Index i = 0; i < rows; ++i) {
      const double value = values[i];
      if (!(value >= 0)) continue;
      const Index label = value < static_cast<double>(groups) ? static_cast<Index>(value) : -1;
      if (static_cast<double>(label) != value) {
        throw std::invalid_argument("the label of row " + std::to_string(start + i) +
                                    " is not a whole number below " + std::to_string(groups));
      }
      action(start + i, label);
    }
  });
}

}  // namespace

Grouping::Grouping(const View& labels, Index rows, Index groups, const Execution& execution) {
  if (groups < 0) throw std::invalid_argument("the number of groups must not be negative");
  if (Columns(labels).cols() != 1 || labels.rows != rows) {
    throw std::invalid_argument("labels must be one column of " + std::to_string(rows) + " rows");
  }
  // A counting sort. It is stable, so the order does not depend on how the rows are shared out.
  const int threads = threads_for(execution, rows / std::max<Index>(groups, 1),
                                  cycles_per_row * static_cast<double>(rows));
  const auto for_shares = [&](auto work) {
    parallel_for(threads, threads, execution, [&](Index share, int) {
      work(share, rows * share / threads, rows * (share + 1) / threads);
    });
  };
  std::vector<std::vector<Index>> cursors(threads);
  for_shares([&](Index share, Index first, Index last) {
    cursors[share].resize(groups);
    Index* counts = cursors[share].data();
    for_labels(labels, first, last, groups, [counts](Index, Index label) { ++counts[label]; });
  });
  starts_.resize(groups + 1);
  Index placed = 0;
  for (Index group = 0; group < groups; ++group) {
    for (std::vector<Index>& cursor : cursors) placed += std::exchange(cursor[group], placed);
    starts_[group + 1] = placed;
  }
  order_.reset(new Index[placed]);
  for_shares([&](Index share, Index first, Index last) {
    for_labels(labels, first, last, groups,
               [next = cursors[share].data(), order = order_.get()](Index row, Index label) {
                 order[next[label]++] = row;
               });
  });
}

}  // namespace gramian::detail
