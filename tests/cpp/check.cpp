#include "check.hpp"

#include <cstdio>
#include <exception>
#include <stdexcept>
#include <utility>

namespace check {
namespace {

std::vector<std::pair<const char*, void (*)()>>& tests() {
  static std::vector<std::pair<const char*, void (*)()>> enrolled;
  return enrolled;
}

std::string& current_context() {
  static std::string text;
  return text;
}

/// Not a std::exception, so that no test can catch it by mistake.
struct Failure {
  std::string message;
};

}  // namespace

bool enrol(const char* name, void (*test)()) {
  tests().emplace_back(name, test);
  return true;
}

void expect(bool holds, const char* condition, const char* file, int line) {
  if (!holds) throw Failure{std::string(file) + ":" + std::to_string(line) + ": " + condition};
}

void context(std::string text) { current_context() = std::move(text); }

}  // namespace check

int main() {
  int passed = 0;
  int failed = 0;
  for (const std::string& kernel : gramian::available_kernels()) {
    for (const auto& [name, test] : check::tests()) {
      gramian::use_kernel(kernel);
      check::context("");
      std::string message;
      try {
        test();
        ++passed;
        continue;
      } catch (const check::Failure& failure) {
        message = failure.message;
      } catch (const std::exception& error) {
        message = error.what();
      }
      ++failed;
      std::printf("%s on %s %s\n  %s\n", name, kernel.c_str(), check::current_context().c_str(),
                  message.c_str());
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}
