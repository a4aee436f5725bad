// What the operating system lets this process use.
#pragma once

namespace gramian::detail {

/// Bytes of memory: the least of the machine's, the container's and the process's own limit.
double memory_limit();

}  // namespace gramian::detail
