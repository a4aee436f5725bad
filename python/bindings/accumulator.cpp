#include "gramian/accumulator.hpp"

#include "arrays.hpp"
#include "execution.hpp"
#include "gramian/errors.hpp"
#include "gramian/moments.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

using namespace pybind11::literals;

double entries(Index columns) { return static_cast<double>(columns * (columns + 1)) / 2; }

Accumulator sum(const Columns& x, const Columns& y, const std::optional<View>& weights, bool drop,
                int threads, bool whole) {
  const double work = static_cast<double>(x.rows() + 1) * entries(1 + x.cols() + y.cols());
  return run(work, threads, [&](const Execution& execution) {
    Accumulator sums(x.cols(), y.cols());
    sums.add(x, y, {weights, missing_of(drop), execution, whole});
    return sums;
  });
}

Accumulator accumulate(py::handle x, py::handle y, py::handle weights, bool drop, int threads,
                       bool whole) {
  return sum(columns_of(x), columns_of(y), optional_view_of(weights), drop, threads, whole);
}

py::object accumulate_plain(py::handle x, py::handle y, py::handle weights, bool drop, int threads,
                            bool whole) {
  const auto xs = plain_view(x, 2);
  const auto ys = plain_view(y, 1);
  if (!xs || !ys || xs->rows != ys->rows || xs->cols == 0 || ys->cols == 0) return py::none();
  const auto ws = plain_view(weights, 1);
  if (!weights.is_none() && (!ws || ws->rows != xs->rows || ws->cols != 1)) return py::none();
  try {
    return py::cast(sum(*xs, *ys, ws, drop, threads, whole));
  } catch (const BadValue&) {
    return py::none();  // The general route meets the value too, and names it.
  }
}

Accumulator merged(const Accumulator& first, const Accumulator& second) {
  return run(entries(1 + first.features() + first.targets()), 1, [&](const Execution&) {
    Accumulator sums = first;
    sums.merge(second);
    return sums;
  });
}

Accumulator decayed(Accumulator sums, double factor) {
  sums.decay(factor);
  return sums;
}

py::tuple moments_of(const Accumulator& sums, bool frequency) {
  FeatureMoments moments = run(entries(sums.features()), 1, [&](const Execution&) {
    return feature_moments(sums, frequency ? WeightKind::frequency : WeightKind::precision);
  });
  return py::make_tuple(owning_array(std::move(moments.mean)),
                        owning_array(std::move(moments.covariance)),
                        owning_array(std::move(moments.correlation)));
}

py::dict state_of(const py::object& self) {
  const State& state = self.cast<const Accumulator&>().state();
  return py::dict(
      "features"_a = state.features, "targets"_a = state.targets, "rows"_a = state.rows,
      "dropped"_a = state.dropped, "log_weights"_a = state.log_weights,
      "weight_norm"_a = state.weight_norm, "shift"_a = borrowed_array(state.shift, self),
      "rounding"_a = borrowed_array(state.rounding, self),
      "high"_a = borrowed_array(state.high, self), "low"_a = borrowed_array(state.low, self));
}

Accumulator from_state(const py::dict& fields) {
  State state;
  state.features = fields["features"].cast<Index>();
  state.targets = fields["targets"].cast<Index>();
  state.rows = fields["rows"].cast<std::int64_t>();
  state.dropped = fields["dropped"].cast<std::int64_t>();
  state.log_weights = fields["log_weights"].cast<double>();
  if (fields.contains("weight_norm")) state.weight_norm = fields["weight_norm"].cast<double>();
  state.shift = vector_of<double>(fields["shift"]);
  state.rounding = vector_of<double>(fields["rounding"]);
  state.high = vector_of<double>(fields["high"]);
  state.low = vector_of<double>(fields["low"]);
  return Accumulator(std::move(state));
}

}  // namespace

// Python sees an accumulator as immutable, so any thread may read one without the GIL.
void bind_accumulator(py::module_& module) {
  module.attr("max_features") = max_features;
  py::class_<Accumulator>(module, "Accumulator")
      .def(py::init<Index, Index>(), "features"_a, "targets"_a = 1)
      .def_static("from_state", &from_state, "state"_a)
      .def("state", &state_of)
      .def(py::pickle(&state_of, &from_state))
      .def("merged", &merged, "other"_a)
      .def("decayed", &decayed, "factor"_a)
      .def(
          "select",
          [](const Accumulator& sums, py::handle features) {
            return sums.select(vector_of<Index>(features));
          },
          "features"_a)
      .def_property_readonly("features", &Accumulator::features)
      .def_property_readonly("targets", &Accumulator::targets)
      .def_property_readonly("rows", &Accumulator::rows)
      .def_property_readonly("dropped", &Accumulator::dropped)
      .def_property_readonly("weight", &Accumulator::weight);
  module.def("accumulate", &accumulate, "x"_a, "y"_a, "weights"_a = py::none(), "drop"_a = false,
             "threads"_a = 0, "whole"_a = false);
  module.def("accumulate_plain", &accumulate_plain);
  module.def("feature_moments", &moments_of);
}

}  // namespace gramian::python
