// gramian._fitting.settings.Settings, as the core's options.
#pragma once

#include <string>

#include "execution.hpp"
#include "gramian/solve.hpp"

namespace gramian::python {

/// As `run`: returns `job(options)`, with all that `settings` holds but the penalties.
template <class Job>
auto with_settings(py::handle settings, double work, const Job& job) {
  SolveOptions options;
  options.fit_intercept = settings.attr("fit_intercept").cast<bool>();
  options.positive = settings.attr("positive").cast<bool>();
  const bool min_norm = settings.attr("collinear").cast<std::string>() == "min_norm";
  options.collinear = min_norm ? Collinear::min_norm : Collinear::drop;
  return run(work, settings.attr("threads").cast<int>(), [&](const Execution& execution) {
    options.execution = execution;
    return job(options);
  });
}

}  // namespace gramian::python
