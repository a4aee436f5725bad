// Where and how the work runs.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace gramian {

/// The number of threads never changes a result's bits. Idle ones end after a tenth of a second,
/// and before a fork.
struct Execution {
  /// 0 means `default_threads()`.
  int threads = 0;
  /// Called often during long work, on the calling thread alone. It cancels by throwing; the
  /// exception reaches the caller and nothing has changed.
  std::function<void()> poll = {};
};

/// The threads that this process may use, given its CPU affinity, its container's quota and
/// OMP_NUM_THREADS.
int default_threads();

/// The kernels that this CPU can run, slowest first: "baseline", "avx2", "avx512".
std::vector<std::string> available_kernels();

/// The kernel in use: the fastest available, unless the environment variable GRAMIAN_KERNEL or
/// `use_kernel` names another. Throws std::invalid_argument if that one is not available.
std::string kernel();

/// Chooses the kernel for the whole process. Call it while no other call is running. Whether wide
/// designs are summed by Winograd's identity depends on the CPU's model, unless the name ends in
/// "-plain" or "-winograd".
void use_kernel(const std::string& name);

}  // namespace gramian
