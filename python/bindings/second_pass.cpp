#include "second_pass.hpp"

#include "execution.hpp"
#include "gramian/diagnostics.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

void add_robust(RobustSums& sums, py::handle fitted, py::handle x, py::handle y, py::handle weights,
                bool drop, int threads, const std::optional<ClusterKeys>& first,
                const std::optional<ClusterKeys>& second,
                const std::optional<Contiguous<std::uint8_t>>& alone,
                const std::optional<Contiguous<double>>& leverage) {
  const Estimator fit = estimator_of(fitted);
  const Columns targets = columns_of(y);
  const Index rows = targets.rows();
  const double* absorbed = data_of(leverage, rows);
  const Clusters clusters{data_of(first, rows), data_of(second, rows), data_of(alone, rows)};
  const Columns columns = columns_of(x);
  read_rows(work_of(columns), weights, drop, threads, [&](const AddOptions& options) {
    sums.add(fit, columns, targets, options, clusters, absorbed);
  });
}

std::vector<Covariance> finish(const RobustSums& sums, py::handle fitted, int threads) {
  const Estimator fit = estimator_of(fitted);
  return run(min_work_to_release, threads,
             [&](const Execution& execution) { return sums.finish(fit, execution); });
}

Relabelling relabelling_of(const py::tuple& ways) {
  const auto way = [&](std::size_t k) {
    return k < ways.size() ? vector_of<std::int64_t>(ways[k]) : std::vector<std::int64_t>();
  };
  return {way(0), way(1)};
}

RobustSums merged(const py::tuple& held, const std::vector<py::tuple>& ways) {
  const auto parts = held.cast<std::vector<const RobustSums*>>();
  std::vector<Relabelling> labels(parts.size());
  for (std::size_t k = 0; k < ways.size(); ++k) labels.at(k) = relabelling_of(ways[k]);
  return run(min_work_to_release, 1, [&](const Execution&) {
    RobustSums total(parts.at(0)->state().kind);
    for (std::size_t k = 0; k < parts.size(); ++k) total.merge(*parts[k], labels[k]);
    return total;
  });
}

/// Of the part that grows with the clusters.
std::size_t bytes_of(const RobustSums& sums) {
  const Scores& scores = sums.state().scores;
  return sizeof(double) * (scores.cells.sums.size() + scores.entries.sums.size());
}

py::object alone(const ClusterKeys& first, const ClusterKeys& second) {
  const std::int64_t* paired = data_of<std::int64_t>(second, first.size());
  return owning_array(run(static_cast<double>(first.size()), 1, [&](const Execution&) {
    return alone_in_cell(first.data(), paired, first.size());
  }));
}

py::tuple state_of(const py::object& self) {
  const RobustState& state = self.cast<const RobustSums&>().state();
  const Scores& scores = state.scores;
  return py::make_tuple(static_cast<int>(state.kind), state.tally.rows, state.tally.sums,
                        state.products, state.pinned, state.alone, scores.targets,
                        scores.dense_columns, scores.sparse_columns, scores.compensated,
                        owning_array(scores.cells.keys), owning_array(scores.cells.sums),
                        owning_array(scores.entries.keys), owning_array(scores.entries.sums));
}

RobustSums from_state(const py::tuple& fields) {
  const auto table = [&](std::size_t k) {
    return KeyedSums{vector_of<std::int64_t>(fields[k]), vector_of<double>(fields[k + 1])};
  };
  return RobustSums(
      RobustState{static_cast<Robust>(fields[0].cast<std::uint8_t>()),
                  {fields[1].cast<std::int64_t>(), vector_of<double>(fields[2])},
                  fields[3].cast<std::vector<Accumulator>>(),
                  fields[4].cast<std::vector<Accumulator>>(),
                  {fields[6].cast<Index>(), vector_of<Index>(fields[7]),
                   vector_of<Index>(fields[8]), fields[9].cast<bool>(), table(10), table(12)},
                  fields[5].cast<std::int64_t>()});
}

RobustSums of_kind(std::uint8_t kind) {
  RobustState state;
  state.kind = static_cast<Robust>(kind);
  return RobustSums(std::move(state));
}

py::object intervals(const Inference& fit, py::handle x, py::handle weights, bool drop, int threads,
                     bool prediction, double multiplier,
                     const std::vector<Covariance>& covariances) {
  py::array_t<double> out({static_cast<Index>(py::len(x)), fit.solution().targets, Index{2}});
  double* data = out.mutable_data();
  const Interval kind = prediction ? Interval::prediction : Interval::confidence;
  const Columns columns = columns_of(x);
  read_rows(work_of(columns), weights, drop, threads, [&](const AddOptions& options) {
    predict_interval(fit, columns, kind, multiplier, data, options, covariances);
  });
  return std::move(out);
}

void add_influence(Influence& influence, const Inference& fit, py::handle x, py::handle y,
                   py::handle weights, bool drop, int threads,
                   const std::optional<Contiguous<double>>& leverage) {
  const Columns targets = columns_of(y);
  const double* absorbed = data_of(leverage, targets.rows());
  const Columns columns = columns_of(x);
  read_rows(work_of(columns), weights, drop, threads, [&](const AddOptions& options) {
    influence.add(fit, columns, targets, options, absorbed);
  });
}

py::list take_influence(Influence& influence, const Inference& fit) {
  influence.verify(fit);
  Influence taken = std::exchange(influence, {});
  py::list arrays;
  for (auto* values : {&taken.leverage, &taken.residual, &taken.standardized, &taken.studentized,
                       &taken.cooks_distance}) {
    arrays.append(owning_array(std::move(*values)));
  }
  return arrays;
}

}  // namespace

// `add` changes its object without the GIL, so each belongs to one thread until it is complete.
void bind_second_pass(py::module_& module) {
  module.attr("no_cluster") = no_cluster;
  module.def("alone_in_cell", &alone);
  module.def("predict_interval", &intervals);
  py::class_<RobustSums>(module, "RobustSums")
      .def(py::init(&of_kind))
      .def(py::pickle(&state_of, &from_state))
      .def("add", &add_robust)
      .def_static("merged", &merged)
      .def_property_readonly("nbytes", &bytes_of)
      .def("finish", &finish);
  bind_serial(module);
  bind_instruments(module);
  py::class_<Influence>(module, "Influence")
      .def(py::init<>())
      .def("add", &add_influence)
      .def("take", &take_influence);
}

}  // namespace gramian::python
