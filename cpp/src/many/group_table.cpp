#include "many/group_table.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "many/fitter.hpp"
#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

/// Beyond these, moving a group's moments for each row costs more than sorting the rows.
constexpr Index most_columns = 4;
constexpr Index most_doubles = 1 << 19;
/// A segment has this many rows a group, so that clearing and merging its table costs little.
constexpr Index segment_rows_per_group = 48;
constexpr Index least_segment_rows = 1 << 15;
/// Of this many vectors of rows, so many may hold a group twice. That also rules out a group so
/// common that adding its rows one after another would cost digits.
constexpr Index sampled_vectors = 256;
constexpr Index most_clashes = 24;
/// Vectors of groups that one task solves.
constexpr Index solved_together = 64;

bool well_mixed(const GroupNumbers& labels) {
  Index clashes = 0;
  std::array<Index, max_lanes> some{};
  for (Index k = 0; k < sampled_vectors && clashes <= most_clashes; ++k) {
    labels.read((labels.rows() - max_lanes) / sampled_vectors * k, max_lanes, some.data());
    std::sort(some.begin(), some.end());
    const auto twice = std::adjacent_find(some.begin(), some.end());
    clashes += twice != some.end() && *twice < labels.groups() ? 1 : 0;
  }
  return clashes <= most_clashes;
}

/// The moments of each group, one after another, and last a slot for rows that are in none.
class MomentTable {
 public:
  MomentTable(const Batch& batch, const GroupNumbers& labels)
      : labels_(labels),
        shape_(shape_of(batch)),
        length_(round_up(moment::vectors(shape_), max_lanes)),
        reader_(batch),
        work_(length_ + 1 + 5 * shape_.size),
        last_used_(labels.groups() + 1) {}

  /// The moments of rows [first, last), a vector of groups at a time.
  LaneArrays sum(Index first, Index last) {
    const Index lanes = kernel_.lanes;
    const Index vectors = labels_.groups() / lanes + 1;
    LaneArrays sums(length_, vectors);
    slots_ = sums[0];
    std::fill_n(slots_, vectors * lanes * length_, 0.0);
    for_blocks(first, last, [&](Index start, Index rows) { add_block(start, rows); });
    for (Index k = 0; k < vectors; ++k) {
      std::copy_n(sums[k], lanes * length_, work_[0]);
      for (Index lane = 0; lane < lanes; ++lane)
        sums.copy({work_[0] + lane * length_, 1}, sums.lane(lane, k));
    }
    return sums;
  }

 private:
  /// Slots are fetched this many rows before they are needed.
  static constexpr Index rows_ahead = 2 * max_lanes;

  [[nodiscard]] double* slot(Index group) const { return slots_ + group * length_; }

  void add_block(Index first, Index rows) {
    labels_.read(first, rows, groups_.data());
    const Index more = std::min(rows_ahead, labels_.rows() - first - rows);
    labels_.read(first + rows, more, &groups_[rows]);
    std::fill(groups_.begin() + rows + more, groups_.end(), labels_.groups());
    std::transform(groups_.begin(), groups_.end(), places_.begin(),
                   [&](Index g) { return slot(g); });
    reader_.read(first);
    for (Index i = 0; i < rows;) i += add_vector(i) ? kernel_.lanes : 0;
  }

  /// Adds each group's first row in this vector, and strikes it out. Returns whether that was all.
  bool add_vector(Index first) {
    const Index last = first + kernel_.lanes;
    const Index none = labels_.groups();
    const Index turn = ++turn_;
    double* const slots = slots_;
    const Index length = length_;
    Index* const last_used = last_used_.data();
    bool waiting = false;
    for (Index k = first; k < last; ++k) {
      const Index group = groups_[k];
      const bool waits = std::exchange(last_used[group], turn) == turn && group != none;
      places_[k] = slots + (waits ? none : group) * length;
      groups_[k] = waits ? group : none;
      waiting |= waits;
    }
    kernel_.add_to_slots(&places_[first], &places_[first + rows_ahead], reader_.column(0) + first,
                         shape_, work_[0]);
    return !waiting;
  }

  const Kernels& kernel_ = kernels();
  const GroupNumbers& labels_;
  MomentShape shape_;
  Index length_;
  RowReader reader_;
  double* slots_ = nullptr;
  LaneArrays work_;
  std::vector<Index> last_used_;
  std::array<Index, block_rows + rows_ahead> groups_{};
  std::array<double*, block_rows + rows_ahead> places_{};
  Index turn_ = 0;
};

}  // namespace

bool fit_by_table(const Batch& batch, const GroupNumbers& labels, const FitOptions& options,
                  const FitOutput& out, const Execution& execution) {
  const Index size = batch.features + batch.targets;
  const MomentShape shape = shape_of(batch);
  const Index groups = labels.groups();
  if (size > most_columns || groups * moment::vectors(shape) > most_doubles) return false;
  const Index length = std::max(least_segment_rows, segment_rows_per_group * groups);
  if (batch.rows < 2 * length || !well_mixed(labels)) return false;

  const Index lanes = kernels().lanes;
  const Index vectors = round_up(groups, lanes) / lanes;
  const LaneSummer merger(shape);
  std::optional<LaneArrays> sums;
  try {
    sums = sum_segments(
        Segments::of_length(batch.rows, static_cast<double>(moment::vectors(shape)), length),
        execution, [&] { return MomentTable(batch, labels); },
        [](MomentTable& table, Index first, Index last) { return table.sum(first, last); },
        [&](LaneArrays& total, const LaneArrays& part) {
          for (Index k = 0; k < vectors; ++k) merger.merge(total[k], total[k], part[k]);
        });
  } catch (const BadValue&) {
    return false;  // It may lie in a row that is in no group, which sorting never reads.
  }
  const Segments tasks{vectors, solved_together,
                       round_up(vectors, solved_together) / solved_together,
                       static_cast<double>(groups * 50 * size)};
  for_segments(
      tasks, execution, [&] { return LaneFitter(batch, options, out); },
      [&](LaneFitter& fitter, Index task) {
        for (Index k = tasks.first(task); k < tasks.last(task); ++k) {
          fitter.solve((*sums)[k]);
          for (Index g = k * lanes; g < std::min(groups, (k + 1) * lanes); ++g)
            fitter.write_lane(g, g % lanes);
        }
      });
  return true;
}

}  // namespace gramian::detail
