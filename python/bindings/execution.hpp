// Running the core without the GIL, while Ctrl-C still works.
#pragma once

#include <pybind11/pybind11.h>

#include "arrays.hpp"
#include "gramian/accumulator.hpp"
#include "gramian/execution.hpp"

namespace gramian::python {

/// Below this many multiply-adds, handing the GIL over costs more than other threads gain.
inline constexpr double min_work_to_release = 2e5;

/// Releases the GIL while it lives. Unlike pybind11's guard, it lets the interpreter exit while a
/// daemon thread is in the core.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// An Execution whose poll raises pending signals. Use it while the GIL is released.
Execution interruptible(int threads);

/// Returns `job(execution)`, where `work` is roughly its number of multiply-adds. The job must not
/// touch Python objects.
template <class Job>
auto run(double work, int threads, const Job& job) {
  if (work < min_work_to_release) return job(Execution{threads});
  const WithoutGil released;
  return job(interruptible(threads));
}

/// The work of factoring a matrix of this many columns.
inline double cubed(Index size) {
  const auto side = static_cast<double>(size);
  return side * side * side;
}

inline Missing missing_of(bool drop) { return drop ? Missing::drop : Missing::raise; }

/// As `run`, for a job that reads rows: returns `job(AddOptions)`.
template <class Job>
auto read_rows(double work, pybind11::handle weights, bool drop, int threads, const Job& job) {
  const std::optional<View> view = optional_view_of(weights);
  return run(work, threads, [&](const Execution& execution) {
    return job(AddOptions{view, missing_of(drop), execution});
  });
}

}  // namespace gramian::python
