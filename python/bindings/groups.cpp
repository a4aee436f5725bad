#include "gramian/groups.hpp"

#include <pybind11/stl.h>

#include "arrays.hpp"
#include "execution.hpp"
#include "gramian/rolling.hpp"
#include "gramian/subsets.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

using namespace pybind11::literals;

double work_of(const Columns& x, const Columns& y) {
  return static_cast<double>(x.rows()) * cubed(4 + x.cols() + y.cols());
}

/// Results in NumPy's memory, which is neither cleared nor copied.
struct Results {
  Results(Index count, Index features, Index targets, const FitOptions& options) {
    out.coef = add<double>("coef", {count, targets, features});
    out.std_err = add<double>("std_err", {count, targets, features});
    out.intercept = add<double>("intercept", {count, targets});
    out.intercept_std_err = add<double>("intercept_std_err", {count, targets});
    out.sigma = add<double>("sigma", {count, targets});
    out.r2 = add<double>("r2", {count, targets});
    out.df_resid = add<double>("df_resid", {count});
    out.rows = add<std::int64_t>("n", {count});
    out.dropped = add<std::int64_t>("n_dropped", {count});
    out.rank = add<std::int32_t>("rank", {count});
    out.status = reinterpret_cast<Status*>(add<std::uint8_t>("status", {count}));
    if (options.collinear == Collinear::drop)
      out.aliased = add<std::uint8_t>("aliased", {count, features});
  }

  template <class T>
  T* add(const char* name, std::vector<Index> shape) {
    py::array_t<T> array(std::move(shape));
    arrays[name] = array;
    return array.mutable_data();
  }

  py::dict arrays;
  FitOutput out{};
};

std::vector<Accumulator> sum_groups(py::handle x, py::handle y, py::handle labels, Index groups,
                                    py::handle weights, bool drop, int threads) {
  const Columns xs = columns_of(x);
  const Columns ys = columns_of(y);
  const View codes = view_of(labels);
  return read_rows(work_of(xs, ys), weights, drop, threads, [&](const AddOptions& reading) {
    return accumulate_groups(xs, ys, codes, groups, reading);
  });
}

py::dict fit_labelled(py::handle x, py::handle y, py::handle labels, Index groups,
                      py::handle weights, bool drop, const FitOptions& options, int threads) {
  const Columns xs = columns_of(x);
  const Columns ys = columns_of(y);
  const View codes = view_of(labels);
  const Results results(groups, xs.cols(), ys.cols(), options);
  read_rows(work_of(xs, ys), weights, drop, threads, [&](const AddOptions& reading) {
    fit_groups(xs, ys, codes, groups, results.out, reading, options);
  });
  return results.arrays;
}

void add_rows(GroupSums& sums, py::handle x, py::handle y, py::handle labels, py::handle weights,
              bool drop, int threads) {
  const Columns xs = columns_of(x);
  const Columns ys = columns_of(y);
  const View codes = view_of(labels);
  read_rows(work_of(xs, ys), weights, drop, threads,
            [&](const AddOptions& reading) { sums.add(xs, ys, codes, reading); });
}

void merge_sums(GroupSums& sums, const GroupSums& other, py::handle labels, py::handle features,
                int threads) {
  const std::vector<Index> groups = vector_of<Index>(labels);
  const std::vector<Index> columns = vector_of<Index>(features);
  run(min_work_to_release, threads,
      [&](const Execution& execution) { sums.merge(other, groups, columns, execution); });
}

py::dict fit_summed(const GroupSums& sums, const FitOptions& options, int threads) {
  const Results results(sums.groups(), sums.state().features, sums.state().targets, options);
  run(min_work_to_release, threads,
      [&](const Execution& execution) { sums.fit(results.out, options, execution); });
  return results.arrays;
}

py::tuple state_of(const py::object& self) {
  const GroupState& state = self.cast<const GroupSums&>().state();
  return py::make_tuple(state.features, state.targets, borrowed_array(state.rounding, self),
                        borrowed_array(state.moments, self));
}

GroupSums from_state(const py::tuple& fields) {
  return GroupSums(GroupState{fields[0].cast<Index>(), fields[1].cast<Index>(),
                              vector_of<double>(fields[2]), vector_of<double>(fields[3])});
}

py::dict fit_windows(py::handle x, py::handle y, const Windows& windows, py::handle weights,
                     bool drop, const FitOptions& options, int threads) {
  const Columns xs = columns_of(x);
  const Columns ys = columns_of(y);
  Results results(xs.rows(), xs.cols(), ys.cols(), options);
  auto* predictions = results.add<double>("prediction", {xs.rows(), ys.cols()});
  read_rows(work_of(xs, ys), weights, drop, threads, [&](const AddOptions& reading) {
    fit_rolling(xs, ys, windows, results.out, predictions, reading, options);
  });
  return results.arrays;
}

py::dict fit_each_subset(const Accumulator& sums, Index most, const FitOptions& options,
                         int threads) {
  const Index count = count_subsets(sums, most);
  Results results(count, sums.features(), sums.targets(), options);
  auto* included =
      reinterpret_cast<std::uint8_t*>(results.add<bool>("included", {count, sums.features()}));
  run(static_cast<double>(count) * cubed(4 + most), threads, [&](const Execution& execution) {
    fit_subsets(sums, most, results.out, included, options, execution);
  });
  return results.arrays;
}

template <class T>
using Times = py::array_t<T, py::array::c_style>;

/// The labels are None for one series.
Series series_of(py::handle labels, Index count) {
  return labels.is_none() ? Series() : Series(view_of(labels), count, {1});
}

template <class T>
Windows windows_of_time(const Times<T>& times, T span, const Series& series) {
  return Windows::of_time(times.data(), times.size(), span, series);
}

template <class T>
void set_halflife(Windows& windows, double halflife, const Times<T>& times) {
  windows.set_halflife(times.data(), times.size(), halflife);
}

FitOptions fit_options(bool fit_intercept, bool min_norm, bool frequency_weights,
                       bool identified_only) {
  return {fit_intercept, min_norm ? Collinear::min_norm : Collinear::drop,
          frequency_weights ? WeightKind::frequency : WeightKind::precision, identified_only};
}

}  // namespace

void bind_groups(py::module_& module) {
  py::class_<FitOptions>(module, "FitOptions").def(py::init(&fit_options));
  py::class_<Series>(module, "Series").def(py::init(&series_of));
  py::class_<Windows>(module, "Windows")
      .def_static("of_rows", &Windows::of_rows)
      .def_static("expanding", &Windows::expanding)
      .def_static("of_ticks", &windows_of_time<std::int64_t>)
      .def_static("of_time", &windows_of_time<double>)
      .def("set_halflife", [](Windows& windows, double rows) { windows.set_halflife(rows); })
      .def("set_halflife", &set_halflife<std::int64_t>)
      .def("set_halflife", &set_halflife<double>)
      .def_readwrite("min_rows", &Windows::min_rows);
  module.def("accumulate_groups", &sum_groups, "x"_a, "y"_a, "labels"_a, "groups"_a,
             "weights"_a = py::none(), "drop"_a = false, "threads"_a = 0);
  module.def("fit_groups", &fit_labelled);
  py::class_<GroupSums>(module, "GroupSums")
      .def(py::init<Index, Index, Index>())
      .def(py::pickle(&state_of, &from_state))
      .def("add", &add_rows)
      .def("merge", &merge_sums)
      .def("fit", &fit_summed);
  module.def("fit_rolling", &fit_windows);
  module.def("fit_subsets", &fit_each_subset);
}

}  // namespace gramian::python
