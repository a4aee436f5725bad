#include "gramian/inference.hpp"

#include <pybind11/stl.h>

#include <array>

#include "arrays.hpp"
#include "execution.hpp"
#include "second_pass.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

using namespace pybind11::literals;

py::object name_of(Gap gap) {
  constexpr std::array names{"", "aliased", "no_freedom", "unit_leverage", "no_variance"};
  return py::str(names.at(static_cast<std::size_t>(gap)));
}

Inference infer(const Accumulator& sums, const Solution& fit, bool fit_intercept, bool min_norm,
                bool frequency, int threads, const Absorbed* absorbed) {
  return run(cubed(sums.features()), threads, [&](const Execution& execution) {
    return Inference(sums, fit,
                     {fit_intercept, min_norm ? Collinear::min_norm : Collinear::drop,
                      frequency ? WeightKind::frequency : WeightKind::precision, execution,
                      absorbed != nullptr ? *absorbed : Absorbed{}});
  });
}

py::dict summary(const Inference& fit, Index target, const Covariance& covariance, int threads) {
  Summary out = run(cubed(fit.coefficients()), threads, [&](const Execution& execution) {
    return fit.summary(target, covariance, execution);
  });
  py::list gaps;
  for (const Gap gap : out.gaps) gaps.append(name_of(gap));
  return py::dict("coef"_a = owning_array(std::move(out.coef)),
                  "std_err"_a = owning_array(std::move(out.std_err)),
                  "t"_a = owning_array(std::move(out.t)), "gaps"_a = gaps, "n"_a = out.n,
                  "df_resid"_a = out.df_resid, "df"_a = out.df, "centered"_a = out.centered,
                  "sigma"_a = out.sigma, "r2"_a = out.r2, "adj_r2"_a = out.adj_r2,
                  "within_r2"_a = out.within_r2, "log_likelihood"_a = out.log_likelihood,
                  "aic"_a = out.aic, "bic"_a = out.bic, "f"_a = fields_of(out.f));
}

py::object matrix(const Inference& fit, Index target, const Covariance& covariance, int threads) {
  const Index size = fit.coefficients();
  const auto job = [&](const Execution& execution) {
    return fit.matrix(target, covariance, execution);
  };
  return owning_array(run(cubed(size), threads, job), {size, size});
}

py::tuple f_test(const Inference& fit, py::handle restrictions, py::handle values, Index target,
                 const Covariance& covariance, int threads) {
  const auto rows = vector_of<double>(restrictions);
  const auto sides = vector_of<double>(values);
  return fields_of(run(cubed(fit.coefficients()), threads, [&](const Execution& execution) {
    return fit.f_test(rows, sides, target, covariance, execution);
  }));
}

py::tuple worked_steps(const Accumulator& sums, bool fit_intercept, double alpha, int threads) {
  const Index size = sums.features() + (fit_intercept ? 1 : 0);
  NormalEquation out = run(cubed(size), threads, [&](const Execution& execution) {
    return normal_equation(sums, fit_intercept, alpha, execution);
  });
  return py::make_tuple(owning_array(std::move(out.xtx), {size, size}),
                        owning_array(std::move(out.xty), {size, sums.targets()}),
                        owning_array(std::move(out.inverse), {size, size}),
                        owning_array(std::move(out.mean)), owning_array(std::move(out.with_first)));
}

py::tuple state_of(const Covariance& c) {
  return py::make_tuple(owning_array(c.clusters), owning_array(c.high), owning_array(c.low),
                        owning_array(c.pinned_high), owning_array(c.pinned_low),
                        owning_array(std::vector{c.periods}));
}

Covariance from_state(const py::tuple& state) {
  return {vector_of<std::int64_t>(state[0]),
          vector_of<double>(state[1]),
          vector_of<double>(state[2]),
          vector_of<double>(state[3]),
          vector_of<double>(state[4]),
          state.size() > 5 ? vector_of<std::int64_t>(state[5]).at(0) : 0};
}

}  // namespace

py::tuple fields_of(const FTest& test) {
  return py::make_tuple(test.statistic, test.restrictions, test.df, name_of(test.gap));
}

void bind_inference(py::module_& module) {
  py::class_<Covariance>(module, "Covariance")
      .def(py::init<>())
      .def("state", &state_of)
      .def_static("from_state", &from_state, "state"_a)
      .def(py::pickle(&state_of, &from_state))
      .def_readonly("periods", &Covariance::periods)
      .def_property_readonly("clusters",
                             [](const Covariance& c) { return owning_array(c.clusters); });
  py::class_<Inference>(module, "Inference")
      .def(py::init(&infer))
      .def("df", &Inference::df)
      .def("identified_only", &Inference::identified_only)
      .def("dependencies", &Inference::dependencies)
      .def("summary", &summary)
      .def("matrix", &matrix)
      .def("f_test", &f_test)
      .def("variance_inflation",
           [](const Inference& fit) { return owning_array(fit.variance_inflation()); });
  module.def("normal_equation", &worked_steps);
}

}  // namespace gramian::python
