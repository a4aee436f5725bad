#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>

#include "arrays.hpp"
#include "execution.hpp"
#include "gramian/errors.hpp"
#include "gramian/predict.hpp"
#include "gramian/solve.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

using namespace pybind11::literals;

/// One penalty, or one a target.
using Ridge = std::variant<double, std::vector<double>>;

Solution solve_sums(const Accumulator& sums, bool fit_intercept, const Ridge& alpha, bool min_norm,
                    int threads, double l1, bool positive, const Absorbed* absorbed) {
  return run(cubed(sums.features() + sums.targets()), threads, [&](const Execution& execution) {
    SolveOptions options;
    options.fit_intercept = fit_intercept;
    if (const double* one = std::get_if<double>(&alpha)) {
      options.alpha = *one;
    } else {
      options.alphas = std::get<1>(alpha);
    }
    options.l1 = l1;
    options.positive = positive;
    options.collinear = min_norm ? Collinear::min_norm : Collinear::drop;
    options.execution = execution;
    if (absorbed != nullptr) options.absorbed = *absorbed;
    return solve(sums, options);
  });
}

py::tuple goodness_of(const Accumulator& sums, const Solution& fit, bool fit_intercept,
                      int threads) {
  Goodness out = run(cubed(sums.features()), threads, [&](const Execution& execution) {
    return goodness(sums, fit, fit_intercept, execution);
  });
  return py::make_tuple(out.centered, owning_array(std::move(out.r2)));
}

py::object predictions(const Solution& fit, const Columns& x, bool flat, bool drop, int threads) {
  auto out = flat && fit.targets == 1 ? py::array_t<double>(x.rows())
                                      : py::array_t<double>({x.rows(), fit.targets});
  double* data = out.mutable_data();
  const double work = static_cast<double>(x.rows()) * static_cast<double>(x.cols() * fit.targets);
  run(work, threads,
      [&](const Execution& execution) { predict(fit, x, data, {missing_of(drop), execution}); });
  return std::move(out);
}

py::object predict_design(const Solution& fit, py::handle x, bool drop, int threads) {
  return predictions(fit, columns_of(x), false, drop, threads);
}

py::object predict_plain(const Solution& fit, py::handle x, bool flat, bool drop, int threads) {
  const auto view = plain_view(x, 2);
  if (!view || view->cols != fit.features) return py::none();
  try {
    return predictions(fit, *view, flat, drop, threads);
  } catch (const BadValue&) {
    return py::none();  // The general route meets the value too, and names it.
  }
}

template <auto member>
py::object field(const py::object& self) {
  return borrowed_array(self.cast<const Solution&>().*member, self);
}

py::object coef_of(const py::object& self) {
  const auto& fit = self.cast<const Solution&>();
  return borrowed_array(fit.coef, self, {fit.targets, fit.features});
}

py::dict state_of(const py::object& self) {
  py::dict state;
  for (const char* name : {"features", "targets", "coef", "intercept", "rss", "tss", "center",
                           "level", "aliased", "rank", "condition", "digits"}) {
    state[name] = self.attr(name);
  }
  return state;
}

Solution from_state(const py::dict& fields) {
  const auto sized = [&](const char* name, Index size) {
    std::vector<double> values = vector_of<double>(fields[name]);
    if (static_cast<Index>(values.size()) != size) {
      throw py::value_error(std::string("the solution's ") + name + " has the wrong size");
    }
    if (!std::all_of(values.begin(), values.end(), [](double v) { return std::isfinite(v); })) {
      throw py::value_error(std::string("the solution's ") + name + " is not finite");
    }
    return values;
  };
  Solution fit;
  fit.features = fields["features"].cast<Index>();
  fit.targets = fields["targets"].cast<Index>();
  fit.intercept = sized("intercept", fit.targets);
  fit.rss = sized("rss", fit.targets);
  fit.tss = sized("tss", fit.targets);
  fit.level = sized("level", fit.targets);
  fit.center = sized("center", fit.features);
  fit.coef = sized("coef", fit.targets * fit.features);
  fit.aliased = vector_of<Index>(fields["aliased"]);
  for (const Index column : fit.aliased) {
    if (column < 0 || column >= fit.features) throw py::value_error("no such aliased column");
  }
  fit.rank = fields["rank"].cast<Index>();
  fit.condition = fields["condition"].cast<double>();
  fit.digits = fields["digits"].cast<double>();
  return fit;
}

py::dict fields_of(const Absorbed& own) {
  return py::dict("parameters"_a = own.parameters, "nested"_a = own.nested,
                  "lengths"_a = own.lengths, "errors"_a = own.errors, "tss"_a = own.tss);
}

Absorbed absorbed_of(const py::dict& fields) {
  return {fields["parameters"].cast<double>(), fields["nested"].cast<double>(),
          vector_of<double>(fields["lengths"]), vector_of<double>(fields["errors"]),
          vector_of<double>(fields["tss"])};
}

}  // namespace

void bind_solution(py::module_& module) {
  py::class_<Absorbed>(module, "Absorbed")
      .def_static("from_state", &absorbed_of, "state"_a)
      .def("state", &fields_of)
      .def(py::pickle(&fields_of, &absorbed_of));
  py::class_<Solution>(module, "Solution")
      .def_static("from_state", &from_state, "state"_a)
      .def("state", &state_of)
      .def(py::pickle(&state_of, &from_state))
      .def_readonly("features", &Solution::features)
      .def_readonly("targets", &Solution::targets)
      .def_property_readonly("coef", &coef_of)
      .def_property_readonly("intercept", &field<&Solution::intercept>)
      .def_property_readonly("rss", &field<&Solution::rss>)
      .def_property_readonly("tss", &field<&Solution::tss>)
      .def_property_readonly("center", &field<&Solution::center>)
      .def_property_readonly("level", &field<&Solution::level>)
      .def_property_readonly("aliased", &field<&Solution::aliased>)
      .def_readonly("rank", &Solution::rank)
      .def_readonly("condition", &Solution::condition)
      .def_readonly("digits", &Solution::digits);
  module.def("goodness", &goodness_of, "sums"_a, "solution"_a, "fit_intercept"_a, "threads"_a = 0);
  module.def("r_squared", &r_squared, "rss"_a, "tss"_a);
  module.attr("least_digits") = least_digits;
  module.def("solve", &solve_sums, "sums"_a, "fit_intercept"_a = true, "alpha"_a = 0.0,
             "min_norm"_a = true, "threads"_a = 0, "l1"_a = 0.0, "positive"_a = false,
             "absorbed"_a = py::none());
  module.def("predict", &predict_design, "solution"_a, "x"_a, "drop"_a = false, "threads"_a = 0);
  module.def("predict_plain", &predict_plain);
}

}  // namespace gramian::python
