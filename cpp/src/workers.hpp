// Threads that outlast a call by a moment, since starting one takes as long as a small fit.
#pragma once

#include <functional>

namespace gramian::detail {

/// Calls job(0) here, and offers job(1) to job(count - 1) to other threads. Offers that have not
/// been taken when job(0) returns are withdrawn; the others are waited for. `job` must not throw.
void run_with_workers(int count, const std::function<void(int)>& job);

}  // namespace gramian::detail
