// Each topic of the extension registers itself through one function.
#pragma once

#include <pybind11/pybind11.h>

namespace gramian::python {

void bind_errors(pybind11::module_& module);
void bind_execution(pybind11::module_& module);
void bind_accumulator(pybind11::module_& module);
void bind_compressed(pybind11::module_& module);
void bind_solution(pybind11::module_& module);
void bind_path(pybind11::module_& module);
void bind_wide(pybind11::module_& module);
void bind_inference(pybind11::module_& module);
void bind_second_pass(pybind11::module_& module);
void bind_keys(pybind11::module_& module);
void bind_groups(pybind11::module_& module);
void bind_absorb(pybind11::module_& module);

}  // namespace gramian::python
