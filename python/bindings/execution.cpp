#include "execution.hpp"

#include <pybind11/stl.h>

#include <chrono>

#include "topics.hpp"

namespace gramian::python {

namespace py = pybind11;

Execution interruptible(int threads) {
  using Clock = std::chrono::steady_clock;
  // Trades the delay of Ctrl-C against waiting for the GIL behind busy Python threads.
  static constexpr std::chrono::milliseconds interval{50};
  return {threads, [last = Clock::now()]() mutable {
            if (Clock::now() - last < interval) return;
            const py::gil_scoped_acquire acquire;
            if (PyErr_CheckSignals() != 0) throw py::error_already_set();
            last = Clock::now();
          }};
}

void bind_execution(py::module_& module) {
  module.def("default_threads", &default_threads);
  module.def("available_kernels", &available_kernels);
  module.def("kernel", &kernel);
  module.def("use_kernel", &use_kernel, py::arg("name"));
}

}  // namespace gramian::python
