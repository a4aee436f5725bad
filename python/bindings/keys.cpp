#include "gramian/keys.hpp"

#include <pybind11/stl.h>

#include "execution.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

using namespace pybind11::literals;
using Offsets = std::optional<py::array_t<std::int64_t, py::array::c_style>>;

/// Returns job(keys, labels, execution) and the labels that it wrote.
template <class Job>
auto label(const py::array& data, const Offsets& offsets, const Job& job) {
  const Keys keys = offsets ? Keys{data.data(), offsets->size() - 1, 0, 0, offsets->data()}
                            : Keys{data.data(), data.shape(0), data.itemsize(), data.strides(0)};
  py::array_t<Index> labels(keys.rows);
  Index* out = labels.mutable_data();
  auto result = run(10 * static_cast<double>(keys.rows), 1,
                    [&](const Execution& execution) { return job(keys, out, execution); });
  return std::pair(std::move(result), labels);
}

/// A table with the arrays that it reads.
struct HeldTable {
  py::array data;
  Offsets offsets;
  KeyTable table;
};

HeldTable table_of(const py::array& data, const Offsets& offsets) {
  const auto make = [](const Keys& keys, Index* labels, const Execution& execution) {
    return KeyTable(keys, labels, execution);
  };
  return {data, offsets, label(data, offsets, make).first};
}

py::array find_keys(const HeldTable& held, const py::array& data, const Offsets& offsets) {
  const auto find = [&](const Keys& keys, Index* labels, const Execution& execution) {
    held.table.find(keys, labels, execution);
    return true;
  };
  return label(data, offsets, find).second;
}

py::tuple label_bytes(const py::array& data, const Offsets& offsets) {
  auto [firsts, labels] = label(data, offsets, label_keys);
  return py::make_tuple(labels, owning_array(std::move(firsts)));
}

}  // namespace

void bind_keys(py::module_& module) {
  module.def("label_keys", &label_bytes, "data"_a, "offsets"_a = py::none());
  py::class_<HeldTable>(module, "KeyTable")
      .def(py::init(&table_of), "data"_a, "offsets"_a = py::none())
      .def("find", &find_keys, "data"_a, "offsets"_a = py::none());
}

}  // namespace gramian::python
