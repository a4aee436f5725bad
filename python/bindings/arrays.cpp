#include "arrays.hpp"

#include <cstdint>

#include "gramian/compressed.hpp"

namespace gramian::python {
namespace {

std::optional<Dtype> core_dtype(const py::dtype& dtype) {
  const auto by_size = [&](Dtype one, Dtype two, Dtype four, Dtype eight) {
    const auto size = dtype.itemsize();
    return size == 8 ? eight : size == 4 ? four : size == 2 ? two : one;
  };
  switch (dtype.kind()) {
    case 'f':
      if (dtype.itemsize() > 8) return std::nullopt;
      return by_size(Dtype::float16, Dtype::float16, Dtype::float32, Dtype::float64);
    case 'i':
      return by_size(Dtype::int8, Dtype::int16, Dtype::int32, Dtype::int64);
    case 'u':
      return by_size(Dtype::uint8, Dtype::uint16, Dtype::uint32, Dtype::uint64);
    case 'b':
      return Dtype::boolean;
    default:
      return std::nullopt;
  }
}

std::optional<View> array_view(py::handle object, int min_dims) {
  const auto array = py::reinterpret_borrow<py::array>(object);
  const auto dims = array.ndim();
  const py::dtype dtype = array.dtype();
  const std::optional<Dtype> type = core_dtype(dtype);
  if (!type || dims < min_dims || dims > 2) return std::nullopt;
  return View{array.data(),
              *type,
              array.shape()[0],
              dims == 2 ? array.shape()[1] : 1,
              array.strides()[0],
              dims == 2 ? array.strides()[1] : dtype.itemsize(),
              dtype.byteorder() == (PY_LITTLE_ENDIAN ? '>' : '<')};
}

View nullable_view(py::handle part) {
  View values = view_of(part.attr("values"));
  if (const auto mask = optional_view_of(part.attr("mask"))) {
    if (mask->dtype != Dtype::boolean || mask->rows != values.rows || mask->cols != values.cols) {
      throw py::value_error("a mask must be boolean and have the shape of its values");
    }
    values.mask = {static_cast<const std::uint8_t*>(mask->data), mask->row_stride,
                   mask->col_stride};
  }
  if (const auto bits = optional_view_of(part.attr("validity"))) {
    const auto offset = part.attr("offset").cast<Index>();
    if (offset < 0 || offset + values.rows > 8 * bits->rows || bits->row_stride != 1) {
      throw py::value_error("a validity bitmap must be contiguous bytes that cover every row");
    }
    values.validity = {static_cast<const std::uint8_t*>(bits->data), offset};
  }
  return values;
}

Part part_of(py::handle part) {
  if (py::isinstance<py::array>(part)) return view_of(part);
  if (py::hasattr(part, "codes")) {
    const py::object lookup = part.attr("lookup");
    return Indicator{
        view_of(part.attr("codes")), part.attr("cols").cast<Index>(),
        lookup.is_none() ? std::vector<std::int32_t>{} : vector_of<std::int32_t>(lookup),
        optional_view_of(part.attr("values"))};
  }
  if (py::hasattr(part, "offsets")) {
    const View offsets = view_of(part.attr("offsets"));
    const View indices = view_of(part.attr("indices"));
    const View values = view_of(part.attr("values"));
    const auto [rows, cols] = part.attr("shape").cast<std::pair<Index, Index>>();
    return part.attr("by_columns").cast<bool>() ? sparse_columns(offsets, indices, values, rows)
                                                : Sparse{offsets, indices, values, cols};
  }
  return view_of(part);
}

// A frame's columns often lie side by side in one matrix, which is faster to read as a whole.
bool widen(Part& left, const Part& right) {
  auto* block = std::get_if<View>(&left);
  const auto* column = std::get_if<View>(&right);
  if (block == nullptr || column == nullptr || column->cols != 1) return false;
  const auto complete = [](const View& view) {
    return view.mask.data == nullptr && view.validity.bits == nullptr;
  };
  const auto gap = static_cast<Index>(reinterpret_cast<std::uintptr_t>(column->data) -
                                      reinterpret_cast<std::uintptr_t>(block->data));
  const bool adjacent = complete(*block) && complete(*column) && block->dtype == column->dtype &&
                        block->byte_swapped == column->byte_swapped &&
                        block->rows == column->rows && block->row_stride == column->row_stride &&
                        gap == block->cols * block->col_stride;
  if (adjacent) ++block->cols;
  return adjacent;
}

}  // namespace

std::optional<View> plain_view(py::handle object, int min_dims) {
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_) return std::nullopt;
  return array_view(object, min_dims);
}

View view_of(py::handle object) {
  if (py::isinstance<py::array>(object)) {
    if (const auto view = array_view(object, 1)) return *view;
  } else if (py::hasattr(object, "validity")) {
    return nullable_view(object);
  } else if (py::hasattr(object, "chunks")) {
    return view_of(object.attr("joined"));
  } else if (py::hasattr(object, "parts") && py::len(object.attr("parts")) == 1) {
    return view_of(object.attr("parts")[py::int_(0)]);
  }
  throw py::type_error("expected an array of real numbers with one or two dimensions");
}

std::optional<View> optional_view_of(py::handle object) {
  if (object.is_none()) return std::nullopt;
  return view_of(object);
}

Columns columns_of(py::handle object) {
  if (py::isinstance<py::array>(object)) return view_of(object);
  std::vector<Part> parts;
  for (const py::handle item : object.attr("parts")) {
    Part part = part_of(item);
    if (parts.empty() || !widen(parts.back(), part)) parts.push_back(std::move(part));
  }
  Columns columns(object.attr("rows").cast<Index>());
  for (Part& part : parts) columns.append(std::move(part));
  return columns;
}

}  // namespace gramian::python
