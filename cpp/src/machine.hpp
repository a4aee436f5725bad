// What the operating system lets this process use.
#pragma once

#include <cstddef>
#include <string>

#include "gramian/errors.hpp"

namespace gramian::detail {

/// Infinite where there is no limit.
struct GroupLimits {
  double cpus;
  double bytes;
};

/// The tightest limits of this process's Linux control groups (version 1 or 2) and their ancestors.
/// `root` is put before every path.
GroupLimits group_limits(const std::string& root = "");

/// Bytes of memory: the least of the machine's, the container's and the process's own limit.
double memory_limit();

std::string gigabytes(double bytes);

/// Throws TooManyFeatures if the things that describe() names need more than that.
template <class Describe>
void require_memory(double bytes, Describe describe) {
  constexpr double trivial_bytes = 16e6;  // Less is not worth asking the system about.
  if (bytes > trivial_bytes && bytes > memory_limit()) {
    throw TooManyFeatures(describe() + " need " + gigabytes(bytes) +
                          " of memory, and this process may use " + gigabytes(memory_limit()));
  }
}

/// Spares a large array that is not yet touched most of its page faults, where the system can.
void prefer_huge_pages(void* start, std::size_t bytes);

}  // namespace gramian::detail
