#include "gramian/compressed.hpp"

#include "arrays.hpp"
#include "execution.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

py::tuple compressed_rows(py::handle design, const py::dtype& value_type) {
  const Sparse matrix = std::get<Sparse>(columns_of(design).parts().at(0));
  const Sparse rows = run(static_cast<double>(matrix.values.rows), 1,
                          [&](const Execution&) { return by_rows(matrix); });
  const py::capsule owner(new Sparse(rows), [](void* held) { delete static_cast<Sparse*>(held); });
  const auto array = [&](const View& view, const py::dtype& type) {
    if (type.itemsize() != view.row_stride) throw py::value_error("the values have another type");
    return py::array(type, view.rows, view.data, owner);
  };
  return py::make_tuple(array(rows.offsets, py::dtype::of<Index>()),
                        array(rows.indices, py::dtype::of<std::int32_t>()),
                        array(rows.values, value_type));
}

}  // namespace

void bind_compressed(py::module_& module) { module.def("compressed_rows", &compressed_rows); }

}  // namespace gramian::python
