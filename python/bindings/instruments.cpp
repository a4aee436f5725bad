#include "gramian/instruments.hpp"

#include "execution.hpp"
#include "second_pass.hpp"

namespace gramian::python {
namespace {

TwoStage fit(const Accumulator& sums, Index instrumented, Index instruments, bool fit_intercept,
             bool frequency, int threads, const Absorbed* absorbed) {
  const InferenceOptions options{fit_intercept, Collinear::drop,
                                 frequency ? WeightKind::frequency : WeightKind::precision,
                                 Execution{threads}, absorbed != nullptr ? *absorbed : Absorbed{}};
  const WithoutGil released;
  return {sums, instrumented, instruments, options};
}

py::tuple second_stage(const TwoStage& fit) {
  return py::make_tuple(Accumulator(fit.projected()), Solution(fit.second_stage().solution()),
                        Absorbed(fit.projected_options().absorbed));
}

py::tuple tests(const TwoStage& fit, const std::vector<Covariance>& first_stages) {
  const Summary summary = fit.summary();
  py::list tests;
  for (std::size_t j = 0; j < first_stages.size(); ++j) {
    tests.append(fields_of(fit.first_stage(static_cast<Index>(j), first_stages[j])));
  }
  const auto [statistic, df] = fit.overidentification();
  return py::make_tuple(py::make_tuple(summary.r2, summary.adj_r2, summary.within_r2), tests,
                        fields_of(fit.endogeneity()), py::make_tuple(statistic, df));
}

}  // namespace

Estimator estimator_of(py::handle fit) {
  if (py::isinstance<TwoStage>(fit)) return fit.cast<const TwoStage&>();
  return fit.cast<const Inference&>();
}

void bind_instruments(py::module_& module) {
  py::class_<TwoStage>(module, "TwoStage")
      .def(py::init(&fit))
      .def("second_stage", &second_stage)
      .def("redundant", &TwoStage::redundant)
      .def("covariances", &TwoStage::covariances, py::call_guard<WithoutGil>())
      .def("tests", &tests);
}

}  // namespace gramian::python
