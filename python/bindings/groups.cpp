#include "gramian/groups.hpp"

#include <pybind11/stl.h>

#include "arrays.hpp"
#include "execution.hpp"
#include "gramian/rolling.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

using namespace pybind11::literals;

/// A call's rows.
struct Rows {
  Rows(py::handle x, py::handle y, py::handle weights, bool drop)
      : x(columns_of(x)),
        y(columns_of(y)),
        weights(optional_view_of(weights)),
        missing(missing_of(drop)) {}

  /// Returns job(AddOptions).
  template <class Job>
  auto read(int threads, const Job& job) const {
    const auto size = static_cast<double>(4 + x.cols() + y.cols());
    return run(
        static_cast<double>(x.rows()) * size * size * size, threads,
        [&](const Execution& execution) { return job(AddOptions{weights, missing, execution}); });
  }

  Columns x;
  Columns y;
  std::optional<View> weights;
  Missing missing;
};

/// Results in NumPy's memory, which is neither cleared nor copied.
struct Results {
  Results(Index count, Index features, Index targets) {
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
  const Rows rows(x, y, weights, drop);
  const View codes = view_of(labels);
  return rows.read(threads, [&](const AddOptions& reading) {
    return accumulate_groups(rows.x, rows.y, codes, groups, reading);
  });
}

py::dict fit_labelled(py::handle x, py::handle y, py::handle labels, Index groups,
                      py::handle weights, bool drop, const FitOptions& options, int threads) {
  const Rows rows(x, y, weights, drop);
  const View codes = view_of(labels);
  const Results results(groups, rows.x.cols(), rows.y.cols());
  rows.read(threads, [&](const AddOptions& reading) {
    fit_groups(rows.x, rows.y, codes, groups, results.out, reading, options);
  });
  return results.arrays;
}

py::dict fit_summed(const py::tuple& held, Index features, Index targets, const FitOptions& options,
                    int threads) {
  const auto sums = held.cast<std::vector<const Accumulator*>>();
  const Results results(static_cast<Index>(sums.size()), features, targets);
  run(min_work_to_release, threads, [&](const Execution& execution) {
    fit_sums(sums, features, targets, results.out, options, execution);
  });
  return results.arrays;
}

py::dict fit_windows(py::handle x, py::handle y, const Windows& windows, py::handle weights,
                     bool drop, const FitOptions& options, int threads) {
  const Rows rows(x, y, weights, drop);
  Results results(rows.x.rows(), rows.x.cols(), rows.y.cols());
  auto* predictions = results.add<double>("prediction", {rows.x.rows(), rows.y.cols()});
  rows.read(threads, [&](const AddOptions& reading) {
    fit_rolling(rows.x, rows.y, windows, results.out, predictions, reading, options);
  });
  return results.arrays;
}

py::tuple label_bytes(const py::array& keys) {
  py::array_t<Index> labels(keys.shape(0));
  const Keys bytes{keys.data(), keys.shape(0), keys.itemsize(), keys.strides(0)};
  Index* out = labels.mutable_data();
  std::vector<Index> firsts =
      run(static_cast<double>(bytes.rows), 1,
          [&](const Execution& execution) { return label_keys(bytes, out, execution); });
  return py::make_tuple(labels, owning_array(std::move(firsts)));
}

template <class T>
Windows windows_of_time(const py::array_t<T, py::array::c_style>& times, T span) {
  return Windows::of_time(times.data(), times.size(), span);
}

FitOptions fit_options(bool fit_intercept, bool min_norm, bool frequency_weights) {
  return {fit_intercept, min_norm ? Collinear::min_norm : Collinear::drop,
          frequency_weights ? WeightKind::frequency : WeightKind::precision};
}

}  // namespace

void bind_groups(py::module_& module) {
  module.def("label_keys", &label_bytes);
  py::class_<FitOptions>(module, "FitOptions").def(py::init(&fit_options));
  py::class_<Windows>(module, "Windows")
      .def_static("of_rows", &Windows::of_rows)
      .def_static("expanding", &Windows::expanding)
      .def_static("of_ticks", &windows_of_time<std::int64_t>)
      .def_static("of_time", &windows_of_time<double>)
      .def_readwrite("min_rows", &Windows::min_rows);
  module.def("accumulate_groups", &sum_groups, "x"_a, "y"_a, "labels"_a, "groups"_a,
             "weights"_a = py::none(), "drop"_a = false, "threads"_a = 0);
  module.def("fit_groups", &fit_labelled);
  module.def("fit_sums", &fit_summed);
  module.def("fit_rolling", &fit_windows);
}

}  // namespace gramian::python
