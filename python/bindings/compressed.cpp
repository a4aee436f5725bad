#include "gramian/compressed.hpp"

#include "arrays.hpp"
#include "execution.hpp"
#include "topics.hpp"

namespace gramian::python {
namespace {

template <class T>
using Contiguous = py::array_t<T, py::array::c_style>;

template <class Integer, class Value>
py::object to_rows(const Contiguous<Integer>& offsets, const Contiguous<Integer>& indices,
                   const Contiguous<Value>& values, Index rows) {
  const Index entries = values.size();
  if (offsets.size() == 0 || indices.size() != entries || rows < 0) return py::none();
  Contiguous<Integer> new_offsets(rows + 1);
  Contiguous<Integer> new_indices(entries);
  Contiguous<Value> new_values(entries);
  const CompressedLines<const Integer, const Value> from{
      offsets.size() - 1, entries, offsets.data(), indices.data(), values.data()};
  const CompressedLines<Integer, Value> to{rows, entries, new_offsets.mutable_data(),
                                           new_indices.mutable_data(), new_values.mutable_data()};
  const bool done = run(static_cast<double>(entries), 1, [&](const Execution& execution) {
    return columns_to_rows(from, to, execution);
  });
  return done ? py::object(py::make_tuple(new_values, new_indices, new_offsets)) : py::none();
}

}  // namespace

void bind_compressed(py::module_& module) {
  module.def("columns_to_rows", &to_rows<std::int32_t, float>);
  module.def("columns_to_rows", &to_rows<std::int32_t, double>);
  module.def("columns_to_rows", &to_rows<std::int64_t, float>);
  module.def("columns_to_rows", &to_rows<std::int64_t, double>);
}

}  // namespace gramian::python
