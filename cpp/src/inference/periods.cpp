#include "inference/periods.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "gramian/serial.hpp"

namespace gramian::detail {
namespace {

/// How far a date may lie from its place in a row of equal months, weeks or days, as a share of
/// one. It admits a month's last working day, a week that ends a day early, and summer time.
constexpr double unevenness = 0.2;
/// Bits sorted in one pass. With more, the places that are written to outgrow the cache.
constexpr int digit_bits = 11;

/// later - earlier, which an int64 may not hold.
std::uint64_t distance(std::int64_t earlier, std::int64_t later) {
  return static_cast<std::uint64_t>(later) - static_cast<std::uint64_t>(earlier);
}

/// The greatest common divisor, or 0 of two zeros; quick where it stays the same.
std::uint64_t common_step(std::uint64_t step, std::uint64_t more) {
  return step == 1 || more == step ? step : std::gcd(step, step == 0 ? more : more % step);
}

/// A stable radix sort, several times as quick as std::stable_sort.
void sort_by(std::vector<ScoreAt>& held, std::int64_t ScoreAt::* key) {
  const auto less = [&](const ScoreAt& a, const ScoreAt& b) { return a.*key < b.*key; };
  if (std::is_sorted(held.begin(), held.end(), less)) return;
  const std::int64_t least = *std::min_element(held.begin(), held.end(), less).*key;
  std::uint64_t bits = 0;
  for (const ScoreAt& one : held) bits |= distance(least, one.*key);
  std::vector<ScoreAt> moved = zeros<ScoreAt>(static_cast<Index>(held.size()));
  for (int low = 0; low < 64 && bits >> low != 0; low += digit_bits) {
    while ((bits >> low) % 2 == 0) ++low;
    std::array<std::size_t, (1 << digit_bits) + 1> starts{};
    const auto digit = [&](const ScoreAt& one) {
      return (distance(least, one.*key) >> low) % (1 << digit_bits);
    };
    for (const ScoreAt& one : held) ++starts[digit(one) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const ScoreAt& one : held) moved[starts[digit(one)]++] = one;
    held.swap(moved);
  }
}

}  // namespace

std::optional<Grid> Grid::of(const std::int64_t* times, Index rows, Index most) {
  const std::int64_t* known =
      std::find_if(times, times + rows, [](auto time) { return time != no_cluster; });
  if (times + rows - known < 2) return std::nullopt;
  Grid grid{};
  const auto set_step = [&](std::uint64_t step) {
    grid.step = step;
    for (grid.twos = 0; step != 0 && step % 2 == 0; step /= 2) ++grid.twos;
    grid.inverse = step;
    for (int k = 0; k < 5; ++k) grid.inverse *= 2 - step * grid.inverse;  // Newton's method.
  };
  Index ordered = 1;
  const std::uint64_t stride = distance(times[0], times[1]);
  while (ordered < rows && times[ordered] > times[ordered - 1] &&
         distance(times[ordered - 1], times[ordered]) == stride)
    ++ordered;
  std::int64_t least = *known;
  std::int64_t greatest = times[rows - 1];
  grid.in_order = ordered == rows && known == times;
  if (grid.in_order) {
    set_step(stride);
  } else {
    greatest = least;
    std::uint64_t most_steps = 0;
    for (const std::int64_t* time = known; time < times + rows; ++time) {
      if (*time == no_cluster) continue;
      least = std::min(least, *time), greatest = std::max(greatest, *time);
      if (grid.step == 1) continue;
      const std::uint64_t apart = distance(std::min(*time, *known), std::max(*time, *known));
      const std::uint64_t steps = (apart >> grid.twos) * grid.inverse;
      if (steps <= most_steps && steps * grid.step == apart) continue;
      set_step(std::gcd(grid.step, apart));
      most_steps = UINT64_MAX / grid.step;
    }
  }
  if (grid.step == 0 || distance(least, greatest) / grid.step >= static_cast<std::uint64_t>(most))
    return std::nullopt;
  grid.first = least;
  grid.size = grid.place(greatest) + 1;
  if (grid.in_order) return grid;
  grid.taken.resize(grid.size);
  Index count = 0;
  std::uint8_t* taken = grid.taken.data();
  const Grid places{grid.first, grid.step, grid.size, false, {}, grid.twos, grid.inverse};
  for (Index i = 0; i < rows; ++i) {
    if (times[i] != no_cluster) taken[places.place(times[i])] = 1, ++count;
  }
  if (std::count(taken, taken + grid.size, 1) < count) return std::nullopt;
  return grid;
}

Periods::Periods(std::vector<ScoreAt>& held, std::int64_t day, bool numbered) {
  sort_by(held, &ScoreAt::time);
  first_ = last_ = held.front().time;
  filled_ = 1;
  std::uint64_t step = numbered ? 1 : 0;
  std::uint64_t least = 0;
  for (const ScoreAt& one : held) {
    if (one.time == last_) continue;
    const std::uint64_t apart = distance(std::exchange(last_, one.time), one.time);
    step = common_step(step, apart);
    least = filled_++ == 1 ? apart : std::min(least, apart);
  }
  step_ = std::max<std::uint64_t>(step, 1);
  if (!numbered && day > 0 && step < least) {
    std::vector<std::int64_t> times;
    for (const ScoreAt& one : held) {
      if (times.empty() || one.time != times.back()) times.push_back(one.time);
    }
    for (const double days : {days_per_month, 7.0, 1.0}) {
      if (try_rough(times, days * static_cast<double>(day))) break;
    }
  }
  sort_by(held, &ScoreAt::unit);
}

bool Periods::try_rough(const std::vector<std::int64_t>& times, double length) {
  std::uint64_t step = 0;
  double before = 0;
  for (std::size_t k = 1; k < times.size(); ++k) {
    const double place = static_cast<double>(distance(first_, times[k])) / length;
    const double whole = std::round(place);
    if (whole == before || std::abs(place - whole) > unevenness) return false;
    step = common_step(step, static_cast<std::uint64_t>(whole - std::exchange(before, whole)));
  }
  rough_ = length;
  step_ = step;
  return true;
}

std::uint64_t Periods::of(std::int64_t time) const {
  std::uint64_t since = distance(first_, time);
  if (rough_ != 1) since = std::llround(static_cast<double>(since) / rough_);
  return step_ == 1 ? since : since / step_;
}

}  // namespace gramian::detail
