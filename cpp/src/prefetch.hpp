#pragma once

namespace gramian::detail {

/// Starts to load a cache line. The address need not be valid. Kernels have their own.
inline void prefetch_line([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#endif
}

}  // namespace gramian::detail
