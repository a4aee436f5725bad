#include "gramian/groups.hpp"

#include <pybind11/stl.h>

#include "arrays.hpp"
#include "execution.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

using namespace pybind11::literals;

double work_of(const Columns& x, const Columns& y) {
  const auto size = static_cast<double>(1 + x.cols() + y.cols());
  return static_cast<double>(x.rows()) * size * size;
}

std::vector<Accumulator> sum_groups(py::handle x, py::handle y, py::handle labels, Index groups,
                                    py::handle weights, bool drop, int threads) {
  const Columns xs = columns_of(x);
  const Columns ys = columns_of(y);
  const View codes = view_of(labels);
  const std::optional<View> ws = optional_view_of(weights);
  return run(work_of(xs, ys), threads, [&](const Execution& execution) {
    return accumulate_groups(xs, ys, codes, groups, {ws, missing_of(drop), execution});
  });
}

}  // namespace

void bind_groups(py::module_& module) {
  module.def("accumulate_groups", &sum_groups, "x"_a, "y"_a, "labels"_a, "groups"_a,
             "weights"_a = py::none(), "drop"_a = false, "threads"_a = 0);
}

}  // namespace gramian::python
