// Unless a table serves them better, rows are sorted into groups. Small groups are then summed and
// solved one to a lane. Large ones fill the vectors by themselves, and go through an Accumulator.
#include "gramian/groups.hpp"

#include <algorithm>
#include <stdexcept>

#include "many/fitter.hpp"
#include "many/group_table.hpp"
#include "many/small_groups.hpp"

namespace gramian {
namespace detail {
namespace {

struct FittedLanes {
  static void start(const LaneArrays& moments, const Index* /*groups*/, Index /*count*/) {
    moments.clear();
  }
  void finish(const LaneArrays& moments, const Index* groups, Index count) {
    fitter.solve(moments[0]);
    for (Index lane = 0; lane < count; ++lane) fitter.write_lane(groups[lane], lane);
  }

  LaneFitter fitter;
};

void fit_large(const GroupedRows& all, const std::vector<Index>& groups, const FitOptions& options,
               const FitOutput& out) {
  std::vector<bool> overflows(groups.size());
  const std::vector<Accumulator> sums = all.sums(groups, &overflows);
  const Fitter fitter(all.x.cols(), all.y.cols(), options, out);
  for_fits(static_cast<Index>(groups.size()), all.x.cols() + all.y.cols(), all.options.execution,
           [&](Index k, const Execution& execution) {
             if (overflows[k]) {
               fitter.skip(groups[k], all.grouping.size(groups[k]), 0, Status::out_of_range);
             } else {
               fitter.fit(groups[k], sums[k], execution);
             }
           });
}

}  // namespace
}  // namespace detail

void fit_groups(const Columns& x, const Columns& y, const View& labels, Index groups,
                const FitOutput& out, const AddOptions& reading, const FitOptions& options) {
  using namespace detail;
  (void)Accumulator(x.cols(), y.cols());  // Refuses too many columns.
  const Batch batch(x, &y, reading.weights, reading.missing);
  if (fit_by_table(batch, GroupNumbers(labels, batch.rows, groups), options, out,
                   reading.execution))
    return;
  const GroupedRows all(x, y, labels, groups, reading);
  sum_small_groups(all, 0, [&] { return FittedLanes{LaneFitter(batch, options, out)}; });
  for (const std::vector<Index>& wave : all.large_groups()) fit_large(all, wave, options, out);
}

Fits fit_groups(const Columns& x, const Columns& y, const View& labels, Index groups,
                const AddOptions& reading, const FitOptions& options) {
  Fits fits(std::max<Index>(groups, 0), x.cols(), y.cols());
  fit_groups(x, y, labels, groups, fits.output(), reading, options);
  return fits;
}

void fit_sums(const std::vector<const Accumulator*>& sums, Index features, Index targets,
              const FitOutput& out, const FitOptions& options, const Execution& execution) {
  for (const Accumulator* one : sums) {
    if (one == nullptr || one->features() != features || one->targets() != targets) {
      throw std::invalid_argument("all sums must have " + std::to_string(features) +
                                  " features and " + std::to_string(targets) + " targets");
    }
  }
  const detail::Fitter fitter(features, targets, options, out);
  detail::for_fits(static_cast<Index>(sums.size()), features + targets, execution,
                   [&](Index k, const Execution& own) { fitter.fit(k, *sums[k], own); });
}

}  // namespace gramian
