// GroupSums keeps each group's moments, laid out as kernels/lanes.hpp says, one group after
// another. To work on them it copies a vector of groups at a time into lanes.
#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>

#include "gramian/groups.hpp"
#include "many/fitter.hpp"
#include "many/small_groups.hpp"
#include "sums/sum_batch.hpp"

namespace gramian {
namespace detail {
namespace {

/// Doubles of moments that one task merges or solves: enough to hide its start.
constexpr Index task_doubles = 1 << 14;

Index columns_of(const GroupState& state) { return state.features + state.targets; }
Index length_of(const GroupState& state) { return moment::vectors(columns_of(state)); }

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
        kernels().merge_moments(lanes.own[0], lanes.own[0], lanes.other[0], size, lanes.work[0]);
        stored.finish(lanes.own, &groups[first], count);
      });
}

/// With sums s and products G about a shift c, and weight w, the means are c + s / w and the
/// products about them G - s s' / w.
void write_moments(const State& sums, Lane moments) {
  const auto set = [&](Index offset, DD value) {
    moments[offset] = value.high;
    moments[offset + 1] = value.low;
  };
  const Index size = sums.features + sums.targets;
  moments[moment::rows] = static_cast<double>(sums.rows);
  moments[moment::dropped] = static_cast<double>(sums.dropped);
  set(moment::weight, entry(sums, 0, 0));
  for (Index i = 0; i < size && sums.rows > 0; ++i) {
    const DD offset = entry(sums, 1 + i, 0) / entry(sums, 0, 0);
    set(moment::mean(i), offset + DD{sums.shift[1 + i], 0});
    for (Index j = 0; j <= i; ++j) {
      set(moment::gram(size, i, j), entry(sums, 1 + i, 1 + j) - offset * entry(sums, 1 + j, 0));
    }
  }
}

/// Where each double of the moments of `columns` lies among those of `size` columns; -1 for zeros.
std::vector<Index> sources_of(const std::vector<Index>& columns, Index size) {
  std::vector<Index> sources{moment::rows, moment::dropped, moment::weight, moment::weight + 1};
  const auto add = [&](bool present, Index offset) {
    for (const Index part : {0, 1}) sources.push_back(present ? offset + part : -1);
  };
  for (const Index column : columns) add(column >= 0, moment::mean(column));
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      const auto [low, high] = std::minmax(columns[i], columns[j]);
      add(low >= 0, moment::gram(size, high, low));
    }
  }
  return sources;
}

/// Sums of no rows, which say how coarse each column's input was.
State described(const GroupState& state) {
  State sums = Accumulator(state.features, state.targets).state();
  sums.rounding = state.rounding;
  return sums;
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
  require(state_.rounding.size() ==
                  Accumulator(state_.features, state_.targets).state().rounding.size() &&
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
  for (Index j = 0; j < size_of(batch); ++j) {
    state_.rounding[j] = std::max(state_.rounding[j], batch.rounding[j]);
  }
  sum_small_groups(all, 1, [&] { return StoredLanes{state_.moments.data()}; });
  for (const std::vector<Index>& wave : all.large_groups()) {
    std::vector<bool> overflows(wave.size());
    const std::vector<Accumulator> sums = all.sums(wave, &overflows);
    merge_into(state_, wave, options.execution, [&](Index k, Lane moments) {
      write_moments(sums[k].state(), moments);
      if (!overflows[k]) return;
      moments[moment::rows] = static_cast<double>(all.grouping.size(wave[k]));
      moments[moment::gram(columns_of(state_), 0, 0)] = std::numeric_limits<double>::infinity();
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
  for (std::size_t j = 0; j < columns.size(); ++j) {
    state_.rounding[1 + j] = std::max(state_.rounding[1 + j], from.rounding[1 + columns[j]]);
  }
  const std::vector<Index> sources = sources_of(columns, columns_of(from));
  const Index length = length_of(state_);
  merge_into(state_, labels, execution, [&, step = length_of(from)](Index group, Lane moments) {
    for (Index i = 0; i < length; ++i) {
      if (sources[i] >= 0) moments[i] = from.moments[group * step + sources[i]];
    }
  });
  return *this;
}

void GroupSums::fit(const FitOutput& out, const FitOptions& options,
                    const Execution& execution) const {
  const Index length = length_of(state_);
  const auto load = [&](Index group, Lane lane) {
    for (Index i = 0; i < length; ++i) lane[i] = state_.moments[group * length + i];
  };
  if (1 + columns_of(state_) > most_lane_columns) {
    const Fitter fitter(state_.features, state_.targets, options, out);
    for_fits(groups(), columns_of(state_), execution, [&](Index group, const Execution& own) {
      const Buffer moments(length);
      load(group, {moments.data(), 1});
      State sums = described(state_);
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
      [&] { return std::pair(LaneArrays(length), LaneFitter(described(state_), options, out)); },
      [&](auto& scratch, Index first, Index count) {
        auto& [lanes, fitter] = scratch;
        lanes.clear();
        for (Index k = 0; k < count; ++k) load(first + k, lanes.lane(k));
        fitter.solve(lanes[0]);
        for (Index k = 0; k < count; ++k) fitter.write_lane(first + k, k);
      });
}

}  // namespace gramian
