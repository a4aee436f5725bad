// Running the core without the GIL, while Ctrl-C still works.
#pragma once

#include <pybind11/pybind11.h>

#include "gramian/accumulator.hpp"
#include "gramian/execution.hpp"

namespace gramian::python {

/// Below this many multiply-adds, handing the GIL over costs more than other threads gain.
inline constexpr double min_work_to_release = 2e5;

/// An Execution whose poll raises pending signals. Use it while the GIL is released.
Execution interruptible(int threads);

/// Returns `job(execution)`, where `work` is roughly its number of multiply-adds. The job must not
/// touch Python objects.
template <class Job>
auto run(double work, int threads, const Job& job) {
  if (work < min_work_to_release) return job(Execution{threads});
  const pybind11::gil_scoped_release release;
  return job(interruptible(threads));
}

inline Missing missing_of(bool drop) { return drop ? Missing::drop : Missing::raise; }

}  // namespace gramian::python
