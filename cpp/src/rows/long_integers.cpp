#include "rows/long_integers.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "linalg/gram.hpp"

namespace gramian::detail {

void LongColumn::add_remainders(Index first, Index rows, double factor, double* out) const {
  const auto rounded = [&](std::uint64_t bits) {
    return part->dtype == Dtype::int64 ? static_cast<double>(static_cast<std::int64_t>(bits))
                                       : static_cast<double>(bits);
  };
  const char* cells = static_cast<const char*>(part->data) + offset * part->col_stride;
  for (Index i = 0; i < rows; ++i) {
    std::array<char, 8> bytes{};
    std::memcpy(bytes.data(), cells + (first + i) * part->row_stride, bytes.size());
    if (part->byte_swapped) std::reverse(bytes.begin(), bytes.end());
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes.data(), bytes.size());
    const std::uint64_t low = bits % 2048;  // The other 53 bits convert exactly.
    out[i] += factor * ((rounded(bits - low) - rounded(bits)) + rounded(low));
  }
}

std::vector<LongColumn> long_columns_in(const Batch& batch, const State& sums) {
  return long_columns(batch,
                      [&](Index j) { return std::sqrt(raw_squares(sums, j) / sums.high[0]); });
}

}  // namespace gramian::detail
