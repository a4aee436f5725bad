// NumPy arrays and the parts of gramian._data.design, as views. Nothing here copies its input, so
// the Python objects must outlive what is made from them; a call's arguments do.
#pragma once

#include <pybind11/numpy.h>

#include <optional>
#include <utility>
#include <vector>

#include "gramian/columns.hpp"

namespace gramian::python {

namespace py = pybind11;

/// The view of an ndarray itself, not of a subclass, if it has `min_dims` to 2 dimensions and a
/// dtype that the core reads.
std::optional<View> plain_view(py::handle object, int min_dims);

/// A 1-D or 2-D array, a Nullable, a Chunked, or a Design that has one such part.
View view_of(py::handle object);

/// The same, or nothing for None.
std::optional<View> optional_view_of(py::handle object);

/// An array or a Design.
Columns columns_of(py::handle object);

/// A read-only array over values that `owner` keeps alive. An empty shape means one dimension.
template <class T>
py::array_t<T> borrowed_array(const std::vector<T>& values, py::handle owner,
                              std::vector<Index> shape = {}) {
  if (shape.empty()) shape = {static_cast<Index>(values.size())};
  py::array_t<T> array(std::move(shape), values.data(), owner);
  py::detail::array_proxy(array.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
  return array;
}

/// An array that takes over the values. An empty shape means one dimension.
template <class T>
py::array_t<T> owning_array(std::vector<T> values, std::vector<Index> shape = {}) {
  if (shape.empty()) shape = {static_cast<Index>(values.size())};
  auto* kept = new std::vector<T>(std::move(values));
  const py::capsule owner(kept, [](void* held) { delete static_cast<std::vector<T>*>(held); });
  return py::array_t<T>(std::move(shape), kept->data(), owner);
}

/// A copy of a small array or a list, flattened.
template <class T>
std::vector<T> vector_of(py::handle object) {
  const auto array = object.cast<py::array_t<T, py::array::c_style | py::array::forcecast>>();
  return {array.data(), array.data() + array.size()};
}

}  // namespace gramian::python
