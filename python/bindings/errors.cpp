#include "gramian/errors.hpp"

#include <pybind11/stl.h>

#include <array>
#include <exception>

#include "gramian/instruments.hpp"
#include "gramian/serial.hpp"
#include "topics.hpp"

namespace gramian::python {

namespace py = pybind11;

void bind_errors(py::module_& module) {
  // The module keeps the classes alive.
  static const py::handle bad_value = py::exception<BadValue>(module, "BadValue", PyExc_ValueError);
  static const py::handle repeated =
      py::exception<RepeatedTime>(module, "RepeatedTime", PyExc_ValueError);
  static const py::handle unidentified =
      py::exception<Unidentified>(module, "Unidentified", PyExc_ValueError);
  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    constexpr std::array faults{"missing", "infinite", "negative", "too_large", "too_small"};
    constexpr std::array operands{"X", "y", "sample_weight", "cluster"};
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const BadValue& bad) {
      const py::object error = bad_value(bad.what());
      error.attr("fault") = faults.at(static_cast<std::size_t>(bad.fault));
      error.attr("operand") = operands.at(static_cast<std::size_t>(bad.operand));
      error.attr("row") = bad.row;
      error.attr("column") = bad.column;
      py::set_error(bad_value, error);
    } catch (const RepeatedTime& twice) {
      py::set_error(repeated, repeated(twice.time, twice.unit));
    } catch (const Unidentified& open) {
      py::set_error(unidentified, unidentified(open.instrumented, open.redundant));
    }
  });
}

}  // namespace gramian::python
