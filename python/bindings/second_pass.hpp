// What the bindings of all second passes share.
#pragma once

#include <pybind11/stl.h>

#include "arrays.hpp"
#include "gramian/robust.hpp"

namespace gramian::python {

template <class T>
using Contiguous = py::array_t<T, py::array::c_style>;
using ClusterKeys = Contiguous<std::int64_t>;

inline double work_of(const Columns& x) {
  const auto size = static_cast<double>(x.cols() + 2);
  return (static_cast<double>(x.rows()) + size) * size * size;
}

template <class T>
const T* data_of(const std::optional<Contiguous<T>>& column, Index rows) {
  if (column && column->size() != rows) throw py::value_error("there must be one label a row");
  return column ? column->data() : nullptr;
}

/// Of an Inference or a TwoStage.
Estimator estimator_of(py::handle fit);

py::tuple fields_of(const FTest& test);

void bind_instruments(py::module_& module);
void bind_serial(py::module_& module);

}  // namespace gramian::python
