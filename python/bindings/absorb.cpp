#include "gramian/absorb.hpp"

#include <pybind11/stl.h>

#include "arrays.hpp"
#include "execution.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

template <class T>
using Contiguous = py::array_t<T, py::array::c_style>;
using Codes = std::vector<Contiguous<std::int32_t>>;

template <class T>
const T* data_of(const Contiguous<T>& column, Index rows) {
  if (column.size() != rows) throw py::value_error("there must be one value a row");
  return column.data();
}

template <class T>
const T* data_of(const std::optional<Contiguous<T>>& column, Index rows) {
  return column ? data_of(*column, rows) : nullptr;
}

EffectCodes codes_of(const Codes& arrays, Index rows) {
  EffectCodes codes;
  for (const auto& array : arrays) codes.push_back(data_of(array, rows));
  return codes;
}

py::list arrays_of(LevelTables tables, std::size_t columns) {
  py::list arrays;
  for (std::vector<double>& table : tables) {
    std::vector<Index> shape{static_cast<Index>(table.size() / columns),
                             static_cast<Index>(columns)};
    arrays.append(owning_array(std::move(table), std::move(shape)));
  }
  return arrays;
}

py::tuple integer_codes(const Contiguous<std::int64_t>& keys, int threads) {
  const Index rows = keys.size();
  py::array_t<std::int32_t> codes(rows);
  std::int32_t* out = codes.mutable_data();
  auto values = run(static_cast<double>(rows), threads, [&](const Execution& execution) {
    return code_integers(keys.data(), rows, out, execution);
  });
  return py::make_tuple(codes, owning_array(std::move(values)));
}

EffectGraph graph_of(const Codes& arrays, const std::vector<Index>& levels,
                     const std::optional<Contiguous<double>>& weights,
                     const std::optional<Contiguous<std::uint8_t>>& repeated, int threads) {
  const Index rows = arrays.at(0).size();
  const EffectCodes codes = codes_of(arrays, rows);
  GraphOptions options{data_of(weights, rows), data_of(repeated, rows)};
  return run(20 * static_cast<double>(rows), threads, [&](const Execution& execution) {
    options.execution = execution;
    return EffectGraph(codes, levels, rows, options);
  });
}

/// It empties the list, so that each table is freed once it has been copied.
LevelSums sums_of(const py::list& tables, py::handle squares, py::handle rounding) {
  LevelSums sums{{}, vector_of<double>(squares), vector_of<double>(rounding)};
  while (!tables.empty()) sums.sums.push_back(vector_of<double>(tables.attr("pop")(0)));
  return sums;
}

py::tuple solve_effects(EffectGraph& graph, LevelSums& sums, int threads) {
  Effects found = run(min_work_to_release, threads, [&](const Execution& execution) {
    return graph.solve(std::move(sums), execution);
  });
  const py::list values = arrays_of(std::move(found.values), found.errors.size());
  return py::make_tuple(values, owning_array(std::move(found.errors)));
}

py::tuple components(const EffectGraph& graph, Index first, Index second) {
  Components found = graph.components(first, second);
  return py::make_tuple(found.count, owning_array(std::move(found.first)),
                        owning_array(std::move(found.second)));
}

Index rank(EffectGraph& graph, int threads) {
  return run(min_work_to_release, threads,
             [&](const Execution& execution) { return graph.rank(execution); });
}

py::list checksums(const EffectGraph& graph) {
  py::list arrays;
  for (const std::vector<std::uint32_t>& own : graph.checksums()) arrays.append(owning_array(own));
  return arrays;
}

void check_leverage(EffectGraph& graph, int threads) {
  run(min_work_to_release, threads,
      [&](const Execution& execution) { graph.check_leverage(execution); });
}

py::object leverage(EffectGraph& graph, const Codes& arrays, int threads) {
  const Index rows = arrays.at(0).size();
  const EffectCodes codes = codes_of(arrays, rows);
  return owning_array(run(min_work_to_release, threads, [&](const Execution& execution) {
    return graph.leverage(codes, rows, execution);
  }));
}

void add_rows(LevelSums& sums, py::handle x, py::handle y, const Codes& arrays,
              const std::vector<Index>& levels, const std::optional<Contiguous<double>>& weights,
              int threads) {
  const Columns features = columns_of(x);
  const Columns targets = columns_of(y);
  const Index rows = targets.rows();
  const EffectCodes codes = codes_of(arrays, rows);
  const double* w = data_of(weights, rows);
  run(20 * static_cast<double>(rows), threads, [&](const Execution& execution) {
    add_by_level(sums, features, targets, codes, levels, w, execution);
  });
}

py::object demeaned(py::handle x, py::handle y, const std::vector<Contiguous<double>>& tables,
                    const Codes& arrays, bool compensated, int threads) {
  const Columns features = columns_of(x);
  const Columns targets = columns_of(y);
  const Index rows = targets.rows();
  const Index width = features.cols() + targets.cols();
  std::vector<Subtrahend> subtrahends;
  for (std::size_t k = 0; k < tables.size(); ++k) {
    if (tables[k].ndim() != 2 || tables[k].shape(1) != width) {
      throw py::value_error("the effects are of other columns");
    }
    subtrahends.push_back({tables[k].data(), tables[k].shape(0), data_of(arrays.at(k), rows)});
  }
  py::array_t<double> out({width, rows});
  double* data = out.mutable_data();
  run(20 * static_cast<double>(rows), threads, [&](const Execution& execution) {
    demean(features, targets, subtrahends, compensated, data, execution);
  });
  return std::move(out);
}

bool is_accurate(const Accumulator& sums, const Absorbed& absorbed, int threads) {
  return run(cubed(sums.features()), threads,
             [&](const Execution& execution) { return accurate(sums, absorbed, execution); });
}

}  // namespace

// Graphs and sums change without the GIL, so each belongs to one thread.
void bind_absorb(py::module_& module) {
  py::class_<EffectGraph>(module, "EffectGraph")
      .def(py::init(&graph_of))
      .def_readonly_static("checksum_modulus", &EffectGraph::checksum_modulus)
      .def_property_readonly("singletons", &EffectGraph::singletons)
      .def("weights",
           [](const py::object& self, Index effect) {
             return borrowed_array(self.cast<const EffectGraph&>().weights(effect), self);
           })
      .def("components", &components)
      .def("rank", &rank)
      .def("checksums", &checksums)
      .def("check_leverage", &check_leverage)
      .def("solve", &solve_effects)
      .def("leverage", &leverage);
  module.def("code_integers", &integer_codes);
  py::class_<LevelSums>(module, "LevelSums")
      .def(py::init<>())
      .def(py::init(&sums_of))
      .def("add", &add_rows)
      .def("take",
           [](LevelSums& sums) { return arrays_of(std::move(sums.sums), sums.squares.size()); })
      .def_property_readonly("squares",
                             [](const LevelSums& sums) { return owning_array(sums.squares); })
      .def_property_readonly("rounding",
                             [](const LevelSums& sums) { return owning_array(sums.rounding); });
  module.def("demean", &demeaned);
  module.def("accurate", &is_accurate);
  module.def("require_converged", &require_converged);
}

}  // namespace gramian::python
