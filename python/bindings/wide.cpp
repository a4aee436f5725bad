#include "gramian/wide.hpp"

#include <pybind11/stl.h>

#include "gramian/leave_one_out.hpp"
#include "settings.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

using namespace pybind11::literals;

double work_of(Index rows, Index features) {
  return static_cast<double>(rows) * static_cast<double>(features * std::min(rows, features));
}

template <class Job>
auto solving(const Wide& rows, py::handle settings, const Job& job) {
  return with_settings(settings, work_of(rows.rows(), rows.features()), job);
}

AddOptions reading(py::handle weights, py::handle settings) {
  return {optional_view_of(weights), missing_of(settings.attr("drop").cast<bool>())};
}

Wide make_wide(py::handle x, py::handle y, py::handle weights, py::handle settings) {
  const Columns xs = columns_of(x);
  const Columns ys = columns_of(y);
  AddOptions rows = reading(weights, settings);
  const bool lasso = settings.attr("l1").cast<double>() > 0;
  return with_settings(settings, work_of(xs.rows(), xs.cols()), [&](const SolveOptions& options) {
    rows.execution = options.execution;
    return Wide(xs, ys, rows, options.fit_intercept, !lasso);
  });
}

Solution solve_wide(const Wide& rows, py::handle settings) {
  const std::vector<double> alphas = vector_of<double>(settings.attr("alpha"));
  const auto l1 = settings.attr("l1").cast<double>();
  return solving(rows, settings, [&](SolveOptions options) {
    options.alphas = alphas;
    options.alphas.resize(rows.targets(), alphas.at(0));
    options.l1 = l1;
    return solve(rows, options);
  });
}

py::object grid_of(const Wide& rows, Index count) {
  return owning_array(default_alphas(rows, count));
}

py::object path_of(const Wide& rows, py::handle alphas, py::handle settings) {
  const Grid grid{vector_of<double>(alphas)};
  const auto job = [&](const SolveOptions& options) {
    return coefficient_path(rows, grid, options);
  };
  return owning_array(solving(rows, settings, job),
                      {Index(grid.alphas.size()), 1, rows.targets(), rows.features()});
}

py::object errors_of(const Wide& rows, py::handle train, py::handle test, py::handle alphas,
                     py::handle settings) {
  const Grid grid{vector_of<double>(alphas)};
  const Fold fold{vector_of<Index>(train), vector_of<Index>(test)};
  const auto job = [&](const SolveOptions& options) {
    return cross_validate(rows, {fold}, grid, options, true);
  };
  return owning_array(solving(rows, settings, job), {Index(grid.alphas.size()), rows.targets()});
}

py::tuple arrays_of(LeftOut errors) {
  return py::make_tuple(owning_array(std::move(errors.by_row)),
                        owning_array(std::move(errors.by_target)));
}

py::tuple left_out_wide(const Wide& rows, py::handle alphas, py::handle settings, bool per_target) {
  const std::vector<double> grid = vector_of<double>(alphas);
  return arrays_of(solving(rows, settings, [&](const SolveOptions& options) {
    return leave_one_out(rows, grid, options, per_target);
  }));
}

py::tuple left_out(const Accumulator& sums, py::handle x, py::handle y, py::handle weights,
                   py::handle alphas, py::handle settings, bool per_target) {
  const Columns xs = columns_of(x);
  const Columns ys = columns_of(y);
  const std::vector<double> grid = vector_of<double>(alphas);
  AddOptions rows = reading(weights, settings);
  const double work = work_of(xs.rows(), xs.cols() + ys.cols());
  return arrays_of(with_settings(settings, work, [&](const SolveOptions& options) {
    rows.execution = options.execution;
    return leave_one_out(sums, xs, ys, grid, options, rows, per_target);
  }));
}

}  // namespace

void bind_wide(py::module_& module) {
  py::class_<Wide>(module, "Wide")
      .def(py::init(&make_wide), py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def_property_readonly("features", &Wide::features)
      .def_property_readonly("targets", &Wide::targets)
      .def_property_readonly("rows", &Wide::rows)
      .def_property_readonly("dropped", &Wide::dropped)
      .def("solve", &solve_wide)
      .def("default_alphas", &grid_of)
      .def("coefficient_path", &path_of)
      .def("fold_errors", &errors_of)
      .def("leave_one_out", &left_out_wide);
  module.def("leave_one_out", &left_out);
}

}  // namespace gramian::python
