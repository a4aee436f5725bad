#include <algorithm>
#include <functional>

#include "gramian/absorb.hpp"
#include "parallel.hpp"
#include "prefetch.hpp"

namespace gramian {
namespace {

/// The most that the keys' range may be, as a multiple of the rows.
constexpr Index spread = 4;
/// Rows that are converted, and then compared while the next are fetched.
constexpr Index cached_rows = 256;

/// Of some keys, less the first of all.
struct Range {
  std::int32_t least = 0;
  std::int32_t most = 0;
  bool narrow = true;  ///< Whether all lie within 2^30 of it.
};

Range write_offsets(const std::int64_t* keys, Index from, Index to, std::int32_t* codes) {
  constexpr std::int32_t half = 1 << 30;
  const std::uint64_t base = static_cast<std::uint64_t>(keys[0]) - half;
  std::uint64_t bits = 0;
  Range range;
  for (; from < to; from += cached_rows) {
    const Index last = std::min(to, from + cached_rows);
    for (Index i = from; i < last; ++i) {
      const std::uint64_t place = static_cast<std::uint64_t>(keys[i]) - base;
      bits |= place;
      codes[i] = static_cast<std::int32_t>(place - half);
    }
    for (Index i = last; i < std::min(to, last + cached_rows); i += 8)
      detail::prefetch_line(keys + i);
    for (Index i = from; i < last; ++i) {
      range.least = std::min(range.least, codes[i]), range.most = std::max(range.most, codes[i]);
    }
  }
  range.narrow = bits >> 31U == 0;
  return range;
}

}  // namespace

std::vector<std::int64_t> code_integers(const std::int64_t* keys, Index rows, std::int32_t* codes,
                                        const Execution& execution) {
  if (rows == 0 || keys[0] < INT64_MIN / 2 || keys[0] > INT64_MAX / 2) return {};
  const int threads = detail::threads_for(execution, 4, static_cast<double>(rows));
  const auto for_parts = [&](auto action) {
    detail::parallel_for(threads, threads, execution, [&](Index k, int) {
      action(k, rows * k / threads, rows * (k + 1) / threads);
    });
  };
  std::vector<Range> ranges(threads);
  for_parts(
      [&](Index k, Index from, Index to) { ranges[k] = write_offsets(keys, from, to, codes); });
  std::int32_t least = 0;
  Index size = 0;
  for (const Range& range : ranges) least = std::min(least, range.least);
  for (const Range& range : ranges) {
    size = std::max(size, Index{range.most} - least + 1);
    if (!range.narrow || size > spread * rows) return {};
  }
  std::vector<std::vector<std::uint8_t>> marks(threads);
  for_parts([&](Index k, Index from, Index to) {
    marks[k].resize(size);
    std::uint8_t* own = marks[k].data();
    std::int32_t* code = codes + from;
    for (const std::int32_t first = least, *last = codes + to; code < last; ++code)
      own[*code -= first] = 1;
  });
  std::vector<std::uint8_t>& present = marks[0];
  for (int k = 1; k < threads; ++k) {
    std::transform(present.begin(), present.end(), marks[k].begin(), present.begin(),
                   std::bit_or<>());
  }
  const Index count = std::count(present.begin(), present.end(), 1);
  std::vector<std::int64_t> values(count);
  std::vector<std::int32_t> numbers(count < size ? size : 0);
  for (Index place = 0, next = 0; place < size; next += present[place++]) {
    values[next] = keys[0] + least + place;
    if (count < size) numbers[place] = static_cast<std::int32_t>(next);
  }
  for_parts([&](Index, Index from, Index to) {
    for (Index i = from; i < to && count < size; ++i) codes[i] = numbers[codes[i]];
  });
  return values;
}

}  // namespace gramian
