#include "gramian/path.hpp"

#include <pybind11/stl.h>

#include "arrays.hpp"
#include "settings.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

using namespace pybind11::literals;
using Blocks = std::vector<Index>;

/// Returns `job(options)` as an array, with the options that `settings` holds.
template <class Job>
py::array_t<double> solving(py::handle settings, const Accumulator& sums, Index solves,
                            std::vector<Index> shape, const Job& job) {
  const double work = static_cast<double>(solves) * cubed(sums.features() + sums.targets());
  return owning_array(with_settings(settings, work, job), std::move(shape));
}

template <auto make>
py::array_t<double> default_grid(const Accumulator& sums, Index count, py::handle settings) {
  return solving(settings, sums, 1, {},
                 [&](const SolveOptions& options) { return make(sums, count, options); });
}

py::array_t<double> path_of(const Accumulator& sums, py::handle alphas, py::handle l1s,
                            py::handle settings) {
  const Grid grid{vector_of<double>(alphas), vector_of<double>(l1s)};
  const auto rows = static_cast<Index>(grid.alphas.size());
  const auto cols = static_cast<Index>(grid.l1s.size());
  return solving(
      settings, sums, rows * cols, {rows, cols, sums.targets(), sums.features()},
      [&](const SolveOptions& options) { return coefficient_path(sums, grid, options); });
}

py::array_t<double> errors_of(const std::vector<Accumulator>& blocks,
                              const std::vector<std::pair<Blocks, Blocks>>& splits,
                              py::handle alphas, py::handle l1s, py::handle settings,
                              bool per_target) {
  const Grid grid{vector_of<double>(alphas), vector_of<double>(l1s)};
  std::vector<Fold> folds;
  folds.reserve(splits.size());
  for (const auto& [train, test] : splits) folds.push_back({train, test});
  const auto rows = static_cast<Index>(grid.alphas.size());
  const auto cols = static_cast<Index>(grid.l1s.size());
  const auto count = static_cast<Index>(folds.size());
  std::vector<Index> shape{rows, cols, count};
  if (per_target) shape.insert(shape.end() - 1, blocks.at(0).targets());
  return solving(settings, blocks.at(0), rows * cols * count, shape,
                 [&](const SolveOptions& options) {
                   return cross_validate(blocks, folds, grid, options, per_target);
                 });
}

}  // namespace

void bind_path(py::module_& module) {
  module.def("default_alphas", &default_grid<default_alphas>, "sums"_a, "count"_a, "settings"_a);
  module.def("default_l1s", &default_grid<default_l1s>, "sums"_a, "count"_a, "settings"_a);
  module.def("coefficient_path", &path_of, "sums"_a, "alphas"_a, "l1s"_a, "settings"_a);
  module.def("cross_validate", &errors_of, "blocks"_a, "folds"_a, "alphas"_a, "l1s"_a, "settings"_a,
             "per_target"_a = false);
}

}  // namespace gramian::python
