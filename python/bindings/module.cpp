#include "topics.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace gramian::python;
  module.attr("version") = GRAMIAN_VERSION;
  bind_errors(module);
  bind_execution(module);
  bind_accumulator(module);
  bind_compressed(module);
  bind_solution(module);
  bind_path(module);
  bind_wide(module);
  bind_inference(module);
  bind_second_pass(module);
  bind_keys(module);
  bind_groups(module);
  bind_absorb(module);
}
