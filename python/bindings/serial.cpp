#include "gramian/serial.hpp"

#include "execution.hpp"
#include "second_pass.hpp"

namespace gramian::python {
namespace {

using Lags = std::optional<std::int64_t>;

py::tuple tuple_of(const SerialErrors& found) {
  return py::make_tuple(found.covariances, found.lags, found.period, found.gaps);
}

SerialSums sum_scores(bool by_time, py::handle fitted, py::handle x, py::handle y,
                      py::handle weights, bool drop, int threads,
                      const std::optional<ClusterKeys>& time,
                      const std::optional<ClusterKeys>& unit) {
  const Estimator fit = estimator_of(fitted);
  const Columns targets = columns_of(y);
  const Columns columns = columns_of(x);
  const Times times{data_of(time, targets.rows()), data_of(unit, targets.rows())};
  SerialSums sums(by_time ? Serial::driscoll_kraay : Serial::newey_west);
  read_rows(work_of(columns), weights, drop, threads,
            [&](const AddOptions& options) { sums.add(fit, columns, targets, options, times); });
  return sums;
}

py::tuple of_series(py::handle fitted, py::handle x, py::handle y, py::handle weights, bool drop,
                    int threads, Lags lags, const std::optional<ClusterKeys>& times,
                    std::int64_t day) {
  const Estimator fit = estimator_of(fitted);
  const Columns targets = columns_of(y);
  const Columns columns = columns_of(x);
  const std::int64_t* time = data_of(times, targets.rows());
  return tuple_of(
      read_rows(work_of(columns), weights, drop, threads, [&](const AddOptions& options) {
        return time == nullptr ? newey_west(fit, columns, targets, lags, options)
                               : newey_west(fit, columns, targets, time,
                                            {lags, day, options.execution}, options);
      }));
}

py::tuple finish(const SerialSums& sums, py::handle fitted, Lags lags, std::int64_t day,
                 int threads) {
  const Estimator fit = estimator_of(fitted);
  return tuple_of(run(min_work_to_release, threads, [&](const Execution& execution) {
    return sums.finish(fit, {lags, day, execution});
  }));
}

SerialSums merged(const py::tuple& held, const std::vector<py::tuple>& ways) {
  const auto parts = held.cast<std::vector<const SerialSums*>>();
  std::vector<std::vector<std::int64_t>> units(parts.size());
  for (std::size_t k = 0; k < ways.size(); ++k) units.at(k) = vector_of<std::int64_t>(ways[k][0]);
  return run(min_work_to_release, 1, [&](const Execution&) {
    SerialSums total(parts.at(0)->state().kind);
    for (std::size_t k = 0; k < parts.size(); ++k) total.merge(*parts[k], units[k]);
    return total;
  });
}

/// The same, with its times in a finer unit.
SerialSums finer(const SerialSums& sums, std::int64_t factor) {
  SerialState state = sums.state();
  for (TimedScores& run : state.runs) {
    for (std::size_t k = 0; k < run.keys.size(); k += 2) {
      if (std::abs(run.keys[k]) > INT64_MAX / factor)
        throw py::value_error(
            "times with nanoseconds must all lie between the years 1678 and 2261");
      run.keys[k] *= factor;
    }
  }
  return SerialSums(std::move(state));
}

std::size_t bytes_of(const SerialSums& sums) {
  std::size_t values = 0;
  for (const TimedScores& run : sums.state().runs) values += run.keys.size() + run.scores->size();
  return sizeof(double) * values;
}

py::tuple state_of(const py::object& self) {
  const SerialState& state = self.cast<const SerialSums&>().state();
  py::list runs;
  for (const TimedScores& run : state.runs) {
    runs.append(py::make_tuple(borrowed_array(run.keys, self), borrowed_array(*run.scores, self)));
  }
  return py::make_tuple(static_cast<int>(state.kind), state.tally.rows, state.tally.sums,
                        state.width, state.numbered, runs);
}

SerialSums from_state(const py::tuple& fields) {
  std::vector<TimedScores> runs;
  for (const py::tuple& run : fields[5].cast<std::vector<py::tuple>>()) {
    runs.push_back({vector_of<std::int64_t>(run[0]),
                    std::make_shared<const std::vector<double>>(vector_of<double>(run[1]))});
  }
  return SerialSums(SerialState{static_cast<Serial>(fields[0].cast<std::uint8_t>()),
                                {fields[1].cast<std::int64_t>(), vector_of<double>(fields[2])},
                                fields[3].cast<Index>(),
                                fields[4].cast<std::int64_t>(),
                                std::move(runs)});
}

}  // namespace

void bind_serial(py::module_& module) {
  module.attr("max_lags") = max_lags;
  module.attr("days_per_month") = days_per_month;
  module.def("newey_west", &of_series);
  py::class_<SerialSums>(module, "SerialSums")
      .def(py::init(&sum_scores))
      .def(py::pickle(&state_of, &from_state))
      .def_static("merged", &merged)
      .def_property_readonly("nbytes", &bytes_of)
      .def("finer", &finer)
      .def("finish", &finish);
}

}  // namespace gramian::python
