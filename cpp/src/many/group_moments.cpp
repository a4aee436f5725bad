// GroupSums keeps each group's moments, laid out as kernels/lanes.hpp says, one group after
// another. To work on them it copies a vector of groups at a time into lanes.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>

#include "gramian/groups.hpp"
#include "linalg/rank_rule.hpp"
#include "many/fitter.hpp"
#include "many/small_groups.hpp"
#include "sums/sum_batch.hpp"

namespace gramian {
namespace detail {
namespace {

/// Doubles of moments that one task merges or solves: enough to hide its start.
constexpr Index task_doubles = 1 << 14;

Index columns_of(const GroupState& state) { return state.features + state.targets; }
Index length_of(const GroupState& state) { return moment::vectors(shape_of(state)); }

/// Copies groups between a state and lanes.
struct StoredLanes {
  void start(const LaneArrays& lanes, const Index* groups, Index count) const {
    if (count < kernels().lanes) lanes.clear();
    for (Index k = 0; k < count; ++k) lanes.copy(stored(groups[k], lanes), lanes.lane(k));
  }
  void finish(const LaneArrays& lanes, const Index* groups, Index count) const {
    for (Index k = 0; k < count; ++k) lanes.copy(lanes.lane(k), stored(groups[k], lanes));
  }
  [[nodiscard]] Lane stored(Index group, const LaneArrays& lanes) const {
    return {moments + group * lanes.length(), 1};
  }

  double* moments;
};

/// Calls work(scratch, first, count) for each vector of the numbers below `groups`.
template <class Make, class Work>
void for_vectors(Index groups, Index length, const Execution& execution, Make make, Work work) {
  const Index step = round_up(task_doubles / length + 1, max_lanes);
  const Segments tasks{groups, step, round_up(groups, step) / step,
                       static_cast<double>(10 * groups * length)};
  for_segments(tasks, execution, make, [&](auto& scratch, Index k) {
    for (Index first = tasks.first(k); first < tasks.last(k); first += kernels().lanes) {
      work(scratch, first, std::min(kernels().lanes, tasks.last(k) - first));
    }
  });
}

/// Merges the moments that fill(k, lane) writes into those of `groups[k]`, which must all differ.
template <class Fill>
void merge_into(GroupState& state, const std::vector<Index>& groups, const Execution& execution,
                Fill fill) {
  struct Scratch {
    LaneArrays own, other, work;
  };
  const StoredLanes stored{state.moments.data()};
  const Index size = columns_of(state);
  const Index length = length_of(state);
  for_vectors(
      static_cast<Index>(groups.size()), length, execution,
      [&] { return Scratch{LaneArrays(length), LaneArrays(length), LaneArrays(4 * size)}; },
      [&](const Scratch& lanes, Index first, Index count) {
        stored.start(lanes.own, &groups[first], count);
        lanes.other.clear();
        for (Index k = 0; k < count; ++k) fill(first + k, lanes.other.lane(k));
        kernels().merge_moments(lanes.own[0], lanes.own[0], lanes.other[0], shape_of(state),
                                lanes.work[0]);
        stored.finish(lanes.own, &groups[first], count);
      });
}

/// Where each double of the moments of `columns` lies among those of a state; -1 for zeros.
std::vector<Index> sources_of(const std::vector<Index>& columns, const GroupState& from) {
  std::vector<Index> sources{moment::rows, moment::dropped, moment::weight, moment::weight + 1};
  const auto add = [&](bool present, Index offset) {
    for (const Index part : {0, 1}) sources.push_back(present ? offset + part : -1);
  };
  for (const Index column : columns) add(column >= 0, moment::mean(column));
  const std::size_t features = columns.size() - from.targets;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (std::size_t j = 0; j <= std::min(i, features); ++j) {
      const auto [low, high] = std::minmax(columns[i], columns[j < features ? j : i]);
      add(low >= 0, moment::gram(shape_of(from), high, low));
    }
  }
  return sources;
}

/// Whether each group has a rounding of its own.
bool is_mixed(const GroupState& state) {
  return static_cast<Index>(state.rounding.size()) > 1 + columns_of(state);
}

/// Sums of no rows, which say how coarse each column's input was in one group.
State described(const GroupState& state, Index group) {
  State sums = Accumulator(state.features, state.targets).state();
  const Index first = is_mixed(state) ? group * size_of(sums) : 0;
  std::copy_n(&state.rounding[first], size_of(sums), sums.rounding.begin());
  return sums;
}

/// Lets all groups go on sharing one rounding, if rows of this one allow it.
bool share_rounding(GroupState& state, const std::vector<double>& rounding) {
  if (is_mixed(state)) return false;
  const auto alike = [](double a, double b) {
    return relative_resolution(a) == relative_resolution(b);
  };
  if (std::equal(rounding.begin(), rounding.end(), state.rounding.begin(), alike)) return true;
  for (std::size_t at = moment::rows; at < state.moments.size(); at += length_of(state)) {
    if (state.moments[at] > 0) return false;
  }
  state.rounding = rounding;
  return true;
}

/// Gives a group the rounding that it will have once `moments` join it. `part` describes those.
void blend_rounding(GroupState& state, Index group, State part, Lane moments) {
  State own = described(state, group);
  load_sums({&state.moments[group * length_of(state)], 1}, own);
  load_sums(moments, part);
  merge_states(own, part);
  std::copy(own.rounding.begin(), own.rounding.end(), &state.rounding[group * size_of(own)]);
}

std::vector<Index> numbers_below(Index count) {
  std::vector<Index> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

}  // namespace
}  // namespace detail

using namespace detail;

GroupSums::GroupSums(Index groups, Index features, Index targets)
    : state_{features, targets, Accumulator(features, targets).state().rounding, {}} {
  require(groups >= 0, "the number of groups must not be negative");
  require_memory(8 * static_cast<double>(groups) * static_cast<double>(length_of(state_)), [&] {
    return std::to_string(groups) + " groups of " + std::to_string(features + targets) + " columns";
  });
  const Index doubles = groups * length_of(state_);
  state_.moments.reserve(doubles);
  prefer_huge_pages(state_.moments.data(), doubles * sizeof(double));
  state_.moments.resize(doubles);
}

GroupSums::GroupSums(GroupState state) : state_(std::move(state)) {
  const auto size = Accumulator(state_.features, state_.targets).state().rounding.size();
  require(state_.rounding.size() == size * (is_mixed(state_) ? groups() : 1) &&
              state_.moments.size() % length_of(state_) == 0,
          "the state is not that of groups' sums");
}

Index GroupSums::groups() const {
  return static_cast<Index>(state_.moments.size()) / length_of(state_);
}

GroupSums& GroupSums::add(const Columns& x, const Columns& y, const View& labels,
                          const AddOptions& options) {
  require(x.cols() == state_.features && y.cols() == state_.targets,
          "the rows do not have the columns of the groups' sums");
  const GroupedRows all(x, y, labels, groups(), options);
  const State batch = described(Batch(x, &y, options.weights, options.missing));
  if (!share_rounding(state_, batch.rounding)) {
    GroupSums part(groups(), state_.features, state_.targets);
    return merge(part.add(x, y, labels, options), numbers_below(groups()),
                 numbers_below(state_.features), options.execution);
  }
  sum_small_groups(all, 1, [&] { return StoredLanes{state_.moments.data()}; });
  for (const std::vector<Index>& wave : all.large_groups()) {
    std::vector<bool> overflows(wave.size());
    const std::vector<Accumulator> sums = all.sums(wave, &overflows);
    merge_into(state_, wave, options.execution, [&](Index k, Lane moments) {
      write_moments(sums[k].state(), moments);
      if (!overflows[k]) return;
      moments[moment::rows] = static_cast<double>(all.grouping.size(wave[k]));
      moments[moment::gram(shape_of(state_), 0, 0)] = std::numeric_limits<double>::infinity();
    });
  }
  return *this;
}

GroupSums& GroupSums::merge(const GroupSums& other, const std::vector<Index>& labels,
                            const std::vector<Index>& features, const Execution& execution) {
  const GroupState& from = other.state_;
  require(&other != this && from.targets == state_.targets &&
              static_cast<Index>(features.size()) == state_.features &&
              std::all_of(features.begin(), features.end(),
                          [&](Index j) { return j >= -1 && j < from.features; }),
          "the features do not pair the columns of two groups' sums");
  require(static_cast<Index>(labels.size()) == other.groups(), "each group needs one label");
  std::vector<bool> taken(groups());
  for (const Index label : labels) {
    require(label >= 0 && label < static_cast<Index>(taken.size()) && !taken[label],
            "the labels must differ, and lie below the number of groups");
    taken[label] = true;
  }
  std::vector<Index> columns = features;
  for (Index t = 0; t < from.targets; ++t) columns.push_back(from.features + t);
  const State common = described(state_, 0);
  const auto incoming = [&](Index group) {
    State sums = common;
    const State source = described(from, group);
    for (std::size_t j = 0; j < columns.size(); ++j) {
      if (columns[j] >= 0) sums.rounding[1 + j] = source.rounding[1 + columns[j]];
    }
    return sums;
  };
  const bool mixed = is_mixed(from) || !share_rounding(state_, incoming(0).rounding);
  if (mixed && !is_mixed(state_)) {
    for (Index group = 1; group < groups(); ++group) {
      state_.rounding.insert(state_.rounding.end(), common.rounding.begin(), common.rounding.end());
    }
  }
  const std::vector<Index> sources = sources_of(columns, from);
  const Index length = length_of(state_);
  merge_into(state_, labels, execution, [&, step = length_of(from)](Index group, Lane moments) {
    for (Index i = 0; i < length; ++i) {
      if (sources[i] >= 0) moments[i] = from.moments[group * step + sources[i]];
    }
    if (mixed) blend_rounding(state_, labels[group], incoming(group), moments);
  });
  return *this;
}

void GroupSums::fit(const FitOutput& out, const FitOptions& options,
                    const Execution& execution) const {
  const Index length = length_of(state_);
  const auto load = [&](Index group, Lane lane) {
    for (Index i = 0; i < length; ++i) lane[i] = state_.moments[group * length + i];
  };
  if (!suits_lanes(shape_of(state_)) || is_mixed(state_)) {
    const Fitter fitter(state_.features, state_.targets, options, out);
    for_fits(groups(), columns_of(state_), execution, [&](Index group, const Execution& own) {
      const Buffer moments(length);
      load(group, {moments.data(), 1});
      State sums = described(state_, group);
      if (load_sums({moments.data(), 1}, sums)) {
        fitter.fit(group, Accumulator(std::move(sums)), own);
      } else {
        fitter.skip(group, sums.rows, sums.dropped, Status::out_of_range);
      }
    });
    return;
  }
  for_vectors(
      groups(), length, execution,
      [&] { return std::pair(LaneArrays(length), LaneFitter(described(state_, 0), options, out)); },
      [&](auto& scratch, Index first, Index count) {
        auto& [lanes, fitter] = scratch;
        lanes.clear();
        for (Index k = 0; k < count; ++k) load(first + k, lanes.lane(k));
        fitter.solve(lanes[0]);
        for (Index k = 0; k < count; ++k) fitter.write_lane(first + k, k);
      });
}

}  // namespace gramian
