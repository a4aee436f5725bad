// Scratch memory for kernels.
#pragma once

#include <cstdint>
#include <memory>

#include "gramian/view.hpp"
#include "machine.hpp"

namespace gramian::detail {

inline Index round_up(Index count, Index multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

/// Doubles that start on a cache line. They are not initialised, so that pages which are never
/// used cost nothing.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : storage_(new double[size + line]) {
    prefer_huge_pages(storage_.get(), size * sizeof(double));
    const auto past = reinterpret_cast<std::uintptr_t>(storage_.get()) / sizeof(double) % line;
    data_ = storage_.get() + (line - past) % line;
  }

  [[nodiscard]] double* data() const { return data_; }

 private:
  static constexpr Index line = 8;
  std::unique_ptr<double[]> storage_;  // NOLINT(*-avoid-c-arrays)
  double* data_ = nullptr;
};

}  // namespace gramian::detail
