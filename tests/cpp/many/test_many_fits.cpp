// Groups and windows: each fit is that of its own rows alone, however many threads share the work.
#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "fixtures.hpp"

using namespace gramian;

namespace {

constexpr Index width = 3;
constexpr Index rows = 20011;

struct Data {
  std::vector<double> x = fixtures::integers(rows * width, 1000, 1);
  std::vector<double> y = fixtures::integers(rows, 1000, 2);

  [[nodiscard]] View xs() const { return view(x.data(), rows, width); }

  /// Checks fit i against one accumulator in which all other rows have weight 0.
  template <class Holds>
  void check_fit(const Fits& fits, Index i, Holds holds) const {
    CAPTURE(i);
    std::vector<int> weights(rows);
    for (Index row = 0; row < rows; ++row) weights[row] = holds(row) ? 1 : 0;
    const Accumulator sums = Accumulator(width).add(xs(), view(y), {view(weights)});
    const Solution alone = solve(sums);
    CHECK(fits.rows[i] == sums.rows());
    CHECK(fits.rank[i] == alone.rank);
    CHECK(fixtures::near(fits.intercept[i], alone.intercept[0], 1e-9));
    for (Index j = 0; j < width; ++j) {
      CHECK(fixtures::near(fits.coef[i * width + j], alone.coef[j], 1e-12));
    }
  }
};

AddOptions on_threads(int threads) { return {{}, Missing::raise, {threads}}; }

bool same_bits(const std::vector<double>& a, const std::vector<double>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](double u, double v) { return u == v || (std::isnan(u) && std::isnan(v)); });
}

}  // namespace

TEST_CASE("two lines and a label without rows") {
  const std::vector<int> x{1, 1, 2, 2, 3, 3, 9};
  const std::vector<int> y{3, 9, 5, 8, 7, 7, 0};
  const std::vector<int> labels{0, 2, 0, 2, 0, 2, -1};
  const Fits fits = fit_groups(view(x), view(y), view(labels), 3);
  CHECK(fits.coef[0] == 2);
  CHECK(fits.intercept[0] == 1);
  CHECK(fits.sigma[0] == 0);
  CHECK(fits.coef[2] == -1);
  CHECK(fits.intercept[2] == 10);
  CHECK(fits.r2[2] == 1);
  CHECK(fits.status == std::vector<Status>{Status::ok, Status::too_few_rows, Status::ok});
}

TEST_CASE("groups of every size") {
  const Data data;
  constexpr Index groups = 141;
  std::vector<int> labels(rows);  // Half the rows share one; group g has about g of the others.
  for (Index i = 0; i < rows; ++i) {
    labels[i] = i % 2 == 0 ? 0 : static_cast<int>(std::sqrt(i * 7919 % 19881));
  }
  const Fits fits = fit_groups(data.xs(), view(data.y), view(labels), groups, on_threads(1));
  for (const Index g : {0, 1, 2, 3, 70, 140}) {
    data.check_fit(fits, g, [&](Index row) { return labels[row] == g; });
  }
  CHECK(same_bits(fits.coef,
                  fit_groups(data.xs(), view(data.y), view(labels), groups, on_threads(4)).coef));

  const std::vector<Accumulator> sums =
      accumulate_groups(data.xs(), view(data.y), view(labels), groups, on_threads(4));
  Fits summed(2, width, 1);
  fit_sums({sums.data(), &sums[140]}, width, 1, summed.output());
  data.check_fit(summed, 0, [&](Index row) { return labels[row] == 0; });
  CHECK(fixtures::near(summed.std_err[width] / fits.std_err[140 * width], 1, 1e-12));

  GroupSums part(groups, width);
  part.add(data.xs(), view(data.y), view(labels), on_threads(4));
  std::vector<Index> reversed(groups);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  std::vector<Index> features(width);
  std::iota(features.begin(), features.end(), 0);
  GroupSums total(groups, width);
  Fits merged(groups, width, 1);
  total.merge(part, reversed, features).fit(merged.output());
  for (const Index g : {0, 140}) {
    data.check_fit(merged, reversed[g], [&](Index row) { return labels[row] == g; });
  }
  reversed[0] = reversed[1];
  CHECK_THROWS_AS(total.merge(part, reversed, features), std::invalid_argument);
}

TEST_CASE("many groups in turn have their own means") {
  constexpr Index groups = 501;
  constexpr Index count = 140 * groups;
  std::vector<Index> labels(count);
  std::vector<double> y(count);
  for (Index i = 0; i < count; ++i) {
    labels[i] = i % groups;
    y[i] = static_cast<double>(i);
  }
  const Fits fits = fit_groups(Columns(count), view(y), view(labels), groups, on_threads(4));
  for (Index g = 0; g < groups; ++g) {
    CHECK(fits.rows[g] == 140);
    CHECK(fits.intercept[g] == static_cast<double>(g) + 69.5 * groups);
  }
}

TEST_CASE("windows of every kind") {
  const Data data;
  std::vector<std::int64_t> times(rows);
  for (Index i = 0; i < rows; ++i) times[i] = i * i / 50000 + i / 6000 * 1000;
  for (const Windows& windows : {Windows::of_rows(5), Windows::of_rows(300), Windows::of_rows(7001),
                                 Windows::expanding(), Windows::of_time(times.data(), rows, 200)}) {
    const RollingFits fits = fit_rolling(data.xs(), view(data.y), windows, on_threads(1));
    for (const Index i : {Index{7000}, Index{12001}, rows - 1}) {
      data.check_fit(fits, i, [&](Index row) { return row >= windows.start(i) && row <= i; });
    }
    const RollingFits shared = fit_rolling(data.xs(), view(data.y), windows, on_threads(4));
    CHECK(same_bits(fits.coef, shared.coef));
    CHECK(same_bits(fits.predictions, shared.predictions));
  }
}

TEST_CASE("keys are labelled as they appear") {
  const std::string text = "a long key 1a long key 2a long key 1";
  std::vector<Index> labels(3);
  CHECK(label_keys({text.data(), 3, 12, 12}, labels.data()) == std::vector<Index>{0, 1});
  CHECK(labels == std::vector<Index>{0, 1, 0});
}

TEST_CASE("keys of different lengths are found again") {
  const std::string text = "aabaaba";
  const std::vector<std::int64_t> offsets{0, 1, 3, 3, 4, 7};  // a, ab, nothing, a, aba.
  std::vector<Index> labels(5);
  const KeyTable table({text.data(), 4, 0, 0, offsets.data()}, labels.data());
  table.find({text.data(), 5, 0, 0, offsets.data()}, labels.data());
  CHECK(labels == std::vector<Index>{0, 1, 2, 0, -1});
  CHECK_THROWS_AS(table.find({text.data(), 1, 1, 1}, labels.data()), std::invalid_argument);
}

TEST_CASE("misuse and cancelling") {
  Data data;
  const std::vector<int> labels(rows, 1);
  const std::vector<double> times{2, 1};
  CHECK_THROWS_AS(fit_groups(data.xs(), view(data.y), view(labels), 1), std::invalid_argument);
  CHECK_THROWS_AS(fit_groups(data.xs(), view(data.y), view(times), 3), std::invalid_argument);
  CHECK_THROWS_AS(Windows::of_rows(0), std::invalid_argument);
  CHECK_THROWS_AS(Windows::of_time(times.data(), 2, 1.0), std::invalid_argument);
  CHECK_THROWS_AS(fit_rolling(data.xs(), view(data.y), Windows::of_time(times.data(), 1, 1.0)),
                  std::invalid_argument);
  const AddOptions cancelled{{}, Missing::raise, {1, [] { throw std::runtime_error("stop"); }}};
  CHECK_THROWS_AS(fit_rolling(data.xs(), view(data.y), Windows::of_rows(9), cancelled),
                  std::runtime_error);
  CHECK_THROWS_AS(fit_groups(data.xs(), view(data.y), view(labels), 2, cancelled),
                  std::runtime_error);
  data.y[rows - 1] = std::numeric_limits<double>::infinity();
  CHECK_THROWS_AS(fit_rolling(data.xs(), view(data.y), Windows::of_rows(9), on_threads(4)),
                  BadValue);
}
