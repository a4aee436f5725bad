// Runs the test cases once on each kernel that this CPU has. It takes doctest's options.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>

#include "gramian/execution.hpp"

int main(int argc, char** argv) {
  doctest::Context context;
  context.setOption("abort-after", 20);
  context.setOption("no-intro", true);
  context.applyCommandLine(argc, argv);
  for (const std::string& kernel : gramian::available_kernels()) {
    gramian::use_kernel(kernel);
    std::cout << "kernel: " << kernel << '\n';
    if (const int status = context.run(); status != 0 || context.shouldExit()) return status;
  }
}
