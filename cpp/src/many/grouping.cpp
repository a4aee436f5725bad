#include "many/grouping.hpp"

#include <array>
#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

constexpr double cycles_per_row = 10;

/// Calls action(row, label) for the rows in [first, last) that are in a group.
template <class Action>
void for_labels(const GroupNumbers& labels, Index first, Index last, Action action) {
  std::array<Index, block_rows> values;  // NOLINT(*-member-init): filled before it is read.
  for_blocks(first, last, [&](Index start, Index rows) {
    labels.read(start, rows, values.data());
    for (Index i = 0; i < rows; ++i) {
      if (values[i] < labels.groups()) action(start + i, values[i]);
    }
  });
}

}  // namespace

GroupNumbers::GroupNumbers(const View& labels, Index rows, Index groups)
    : view_(labels), groups_(groups) {
  if (groups < 0) throw std::invalid_argument("the number of groups must not be negative");
  if (Columns(labels).cols() != 1 || labels.rows != rows) {
    throw std::invalid_argument("labels must be one column of " + std::to_string(rows) + " rows");
  }
}

void GroupNumbers::read(Index first, Index count, Index* out) const {
  const Index groups = groups_;
  const auto refuse = [&](Index i) {
    throw std::invalid_argument("the label of row " + std::to_string(first + i) +
                                " is not a whole number below " + std::to_string(groups));
  };
  if (view_.dtype == dtype_of<Index>() && !view_.byte_swapped && view_.mask.data == nullptr &&
      view_.validity.bits == nullptr) {
    const Index stride = view_.row_stride;
    const char* from = static_cast<const char*>(view_.data) + first * stride;
    for (Index i = 0; i < count; ++i) {
      Index label = 0;
      std::memcpy(&label, from + i * stride, sizeof label);
      if (label >= groups) refuse(i);
      out[i] = label < 0 ? groups : label;
    }
    return;
  }
  std::array<double, column_stride> values;  // NOLINT(*-member-init): filled before it is read.
  read_column(view_, first, count, values.data());
  for (Index i = 0; i < count; ++i) {
    const double value = values[i];
    out[i] = value >= 0 && value < static_cast<double>(groups) ? static_cast<Index>(value) : groups;
    if (value >= 0 && (out[i] == groups || static_cast<double>(out[i]) != value)) refuse(i);
  }
}

Grouping::Grouping(const GroupNumbers& labels, const Execution& execution) {
  const Index rows = labels.rows();
  const Index groups = labels.groups();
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
    for_labels(labels, first, last, [counts](Index, Index label) { ++counts[label]; });
  });
  starts_.resize(groups + 1);
  Index placed = 0;
  for (Index group = 0; group < groups; ++group) {
    for (std::vector<Index>& cursor : cursors) placed += std::exchange(cursor[group], placed);
    starts_[group + 1] = placed;
  }
  order_.reset(new Index[placed]);
  for_shares([&](Index share, Index first, Index last) {
    for_labels(labels, first, last,
               [next = cursors[share].data(), order = order_.get()](Index row, Index label) {
                 order[next[label]++] = row;
               });
  });
}

}  // namespace gramian::detail
