#include "execution.hpp"

#include <pybind11/stl.h>

#include <chrono>
#include <optional>
#include <thread>

#include "topics.hpp"

namespace gramian::python {

namespace py = pybind11;

namespace {

/// Calls `take`, which takes the GIL. Once the interpreter is exiting, Python before 3.14 ends any
/// other thread that asks for it by unwinding its stack, which C++ answers by aborting the process.
/// Such a thread sleeps here instead, as later versions make it do.
template <class Take>
void take_gil(const Take& take) {
  struct Guard {  // NOLINT(*-special-member-functions)
    bool unwinding = true;
    ~Guard() {
      while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  take();
  guard.unwinding = false;
}

}  // namespace

WithoutGil::~WithoutGil() {
  take_gil([&] { PyEval_RestoreThread(state_); });
}

Execution interruptible(int threads) {
  using Clock = std::chrono::steady_clock;
  // Trades the delay of Ctrl-C against waiting for the GIL behind busy Python threads.
  static constexpr std::chrono::milliseconds interval{50};
  return {threads, [last = Clock::now()]() mutable {
            if (Clock::now() - last < interval || Py_IsInitialized() == 0) return;
            std::optional<py::gil_scoped_acquire> acquire;
            take_gil([&] { acquire.emplace(); });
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
