// Every kernel against Eigen's rankUpdate, on ragged sizes. The data are whole numbers, so the
// reference is exact.
#include <Eigen/Core>
#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

#include "fixtures.hpp"

using namespace gramian;

namespace {

struct Rows {
  Rows(Index rows, Index cols, std::int64_t limit = 100)
      : n(rows),
        p(cols),
        x(fixtures::integers(n * p, limit, 1)),
        y(fixtures::integers(n, limit, 2)),
        w(n, 1) {}

  [[nodiscard]] View x_view() const { return view(x.data(), n, p); }

  /// The lower triangle of Z'WZ for Z = [1, X, y]. A row of weight w is added w times.
  [[nodiscard]] Eigen::MatrixXd gram() const {
    Eigen::MatrixXd z(p + 2, static_cast<Index>(std::accumulate(w.begin(), w.end(), 0.0)));
    for (Index i = 0, k = 0; i < n; ++i) {
      for (Index copy = 0; copy < static_cast<Index>(w[i]); ++copy, ++k) {
        z(0, k) = 1;
        std::copy_n(x.begin() + i * p, p, &z(1, k));
        z(p + 1, k) = y[i];
      }
    }
    Eigen::MatrixXd lower = Eigen::MatrixXd::Zero(p + 2, p + 2);
    lower.selfadjointView<Eigen::Lower>().rankUpdate(z);
    return lower;
  }

  Index n;
  Index p;
  std::vector<double> x;
  std::vector<double> y;
  std::vector<double> w;
};

/// Compares every entry, with the shift put back.
void check_sums(const Accumulator& sums, const Rows& rows) {
  INFO(rows.n, " x ", rows.p);
  const State& state = sums.state();
  CHECK(sums.rows() == std::count_if(rows.w.begin(), rows.w.end(), [](double w) { return w > 0; }));
  const auto stored = [&](Index i, Index j) { return state.high[i * (i + 1) / 2 + j]; };
  const Eigen::MatrixXd expected = rows.gram();
  Index wrong = 0;
  for (Index i = 0; i < rows.p + 2; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const double a = state.shift[i];
      const double b = state.shift[j];
      const double raw = stored(i, j) + a * stored(j, 0) + b * stored(i, 0) + a * b * stored(0, 0);
      const double tolerance = 1e-13 * std::sqrt(expected(i, i) * expected(j, j)) + 1e-9;
      wrong += fixtures::near(raw, expected(i, j), tolerance) ? 0 : 1;
    }
  }
  CHECK(wrong == 0);
}

Accumulator summed(const Columns& x, const Rows& rows, const AddOptions& options = {}) {
  return Accumulator(rows.p).add(x, view(rows.y), options);
}

template <class T>
void check_layouts(Index n, Index p) {
  Rows rows(n, p);
  if constexpr (std::is_unsigned_v<T>) {
    for (double& value : rows.x) value = std::abs(value);
  }
  // Each has exactly its own size, so that a sanitizer sees any read beyond it.
  const std::vector<T> by_row(rows.x.begin(), rows.x.end());
  std::vector<T> by_column(n * p);
  std::vector<T> spaced(n * (p + 3) - 3);
  std::vector<char> swapped(n * p * sizeof(T) + 1);
  for (Index k = 0; k < n * p; ++k) {
    by_column[k % p * n + k / p] = spaced[k / p * (p + 3) + k % p] = by_row[k];
    char* cell = &swapped[1 + k * sizeof(T)];
    std::memcpy(cell, &by_row[k], sizeof(T));
    std::reverse(cell, cell + sizeof(T));
  }
  const std::vector<T> reversed(by_row.rbegin(), by_row.rend());
  View foreign = view(by_row.data(), n, p);
  foreign.data = &swapped[1];
  foreign.byte_swapped = true;

  const Accumulator sums = summed(view(by_row.data(), n, p), rows);
  check_sums(sums, rows);
  Columns frame(n);
  for (Index j = 0; j < p; ++j) frame.append(view(&by_column[j * n], n));
  CHECK(fixtures::same_bits(summed(frame, rows), sums));
  for (const View& x : {view(by_column.data(), n, p, 1, n), view(spaced.data(), n, p, p + 3, 1),
                        view(&reversed.back(), n, p, -p, -1), foreign}) {
    CHECK(fixtures::same_bits(summed(x, rows), sums));
  }
}

}  // namespace

TEST_CASE("compensated tiles on ragged sizes") {
  for (Index p = 0; p <= 19; ++p) {
    for (const Index n : {1, 2, 7, 8, 9, 31, 255, 256, 257, 600}) {
      const Rows rows(n, p);
      check_sums(summed(rows.x_view(), rows), rows);
    }
  }
  const Rows wide(70, 101);
  check_sums(summed(wide.x_view(), wide), wide);
}

TEST_CASE("dot tiles on ragged sizes") {
  for (const Index p : {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 17, 33, 70}) {
    const Rows rows(600'000 / ((p + 2) * (p + 2)) + 500 + p, p);
    check_sums(summed(rows.x_view(), rows), rows);
  }
}

TEST_CASE("panel tiles on ragged sizes") {
  const std::string name = kernel();
  SUBCASE("plain") { use_kernel(name + "-plain"); }
  SUBCASE("Winograd's") { use_kernel(name + "-winograd"); }
  for (const Index p : {36, 45, 46, 47, 62, 63, 64, 126, 127, 129, 131, 133, 146, 256}) {
    const Rows rows(3 * p + 402, p);
    const std::vector<float> narrow(rows.x.begin(), rows.x.end());
    const std::vector<std::int16_t> whole(rows.x.begin(), rows.x.end());
    std::vector<double> by_column(rows.x.size());
    for (Index k = 0; k < rows.n * p; ++k) by_column[k % p * rows.n + k / p] = rows.x[k];
    for (const View& x :
         {rows.x_view(), view(narrow.data(), rows.n, p), view(whole.data(), rows.n, p),
          view(by_column.data(), rows.n, p, 1, rows.n)}) {
      check_sums(summed(x, rows), rows);
    }
  }
  use_kernel(name);
}

TEST_CASE("threads sharing one matrix") {
  for (const Index n : {270, 1300}) {  // Compensated, and plain.
    const Rows rows(n, 771);
    AddOptions options;
    options.execution.threads = 3;
    check_sums(summed(rows.x_view(), rows, options), rows);
  }
}

TEST_CASE("every type and layout") {
  for (const Index p : {1, 2, 3, 4, 8, 11, 17}) {
    for (const Index n : {5, 301}) {
      check_layouts<double>(n, p);
      check_layouts<float>(n, p);
      check_layouts<std::int64_t>(n, p);
      check_layouts<std::int32_t>(n, p);
      check_layouts<std::int16_t>(n, p);
      check_layouts<std::uint8_t>(n, p);
    }
  }
  check_layouts<std::int8_t>(41, 150);
}

TEST_CASE("weights and missing rows") {
  for (const auto& [n, p] : {std::pair<Index, Index>{3, 9}, {100, 9}, {9001, 9}, {1001, 50}}) {
    Rows rows(n, p);
    std::vector<double> weights = fixtures::integers(n, 3, 3);
    double log_weights = 0;
    std::int64_t dropped = 0;
    for (Index i = 0; i < n; ++i) {
      weights[i] = std::abs(weights[i]);
      rows.w[i] = i % 17 == 1 ? 0 : weights[i];
      if (i % 17 == 1) rows.x[i * p + i % p] = std::numeric_limits<double>::quiet_NaN();
      if (weights[i] == 0) rows.y[i] = std::numeric_limits<double>::infinity();
      dropped += static_cast<std::int64_t>(i % 17 == 1 && weights[i] > 0);
      if (rows.w[i] > 0) log_weights += std::log(weights[i]);
    }
    const Accumulator sums = summed(rows.x_view(), rows, {view(weights), Missing::drop});
    check_sums(sums, rows);
    CHECK(sums.dropped() == dropped);
    CHECK(fixtures::near(sums.state().log_weights, log_weights, 1e-12 * static_cast<double>(n)));
  }
}

TEST_CASE("weak directions") {
  for (const Index p : {3, 20, 130}) {
    Rows rows(p < 100 ? 25'000 : 700, p);
    for (Index i = 0; i < rows.n; ++i) {
      double* x = &rows.x[i * p];
      if (p > 3) x[5] = x[0] - x[2];
      rows.y[i] = 7 + x[0] + 2 * x[1];
    }
    const Accumulator sums = summed(rows.x_view(), rows);
    check_sums(sums, rows);
    const Solution fit = solve(sums, {true, 0, Collinear::drop});
    CHECK(fit.aliased == (p > 3 ? std::vector<Index>{5} : std::vector<Index>{}));
    CHECK(fit.coef[0] == 1);
    CHECK(fit.coef[1] == 2);
    CHECK(fit.rss[0] == 0);
  }
}

TEST_CASE("sparse and categorical columns") {
  for (const bool weighted : {false, true}) {
    // Columns: 2 dense, 3 dummies of 4 levels, 5 sparse.
    Rows rows(777, 10);
    std::vector<std::int8_t> codes;
    std::vector<std::int64_t> offsets{0};
    std::vector<std::int32_t> indices;
    std::vector<float> values;
    for (Index i = 0; i < rows.n; ++i) {
      double* x = &rows.x[i * 10];
      std::fill(x + 2, x + 10, 0.0);
      codes.push_back(static_cast<std::int8_t>(i * 7 % 11 % 4));
      if (codes.back() > 0) x[1 + codes.back()] = 1;
      for (Index k = 0; k < i % 4; ++k) {  // Out of order, and with repeats.
        indices.push_back(static_cast<std::int32_t>((i + 3 * k * k * i) % 5));
        values.push_back(static_cast<float>(i % 9 - 4));
        x[5 + indices.back()] += values.back();
      }
      offsets.push_back(static_cast<std::int64_t>(values.size()));
      if (weighted) rows.w[i] = static_cast<double>(i % 3);
    }
    Columns x(view(rows.x.data(), rows.n, 2, 10, 1));
    x.append(Indicator{view(codes), 3, {-1, 0, 1, 2}});
    x.append(Sparse{view(offsets), view(indices), view(values), 5});
    AddOptions options;
    if (weighted) options.weights = view(rows.w);
    const Accumulator sums = summed(x, rows, options);
    check_sums(sums, rows);

    const Solution fit = solve(sums);
    const std::vector<double> from_parts = predict(fit, x);
    const std::vector<double> from_dense = predict(fit, rows.x_view());
    for (Index i = 0; i < rows.n; ++i) CHECK(fixtures::near(from_parts[i], from_dense[i], 1e-11));
  }
}

TEST_CASE("predictions on ragged sizes") {
  for (const Index p : {1, 2, 3, 4, 7, 8, 9, 16, 23, 40}) {
    const Rows rows(531, p);
    const Solution fit = solve(summed(rows.x_view(), rows));
    for (const Index n : {1, 9, 531}) {
      const std::vector<float> narrow(rows.x.begin(), rows.x.begin() + n * p);
      std::vector<double> by_column(n * p);
      for (Index k = 0; k < n * p; ++k) by_column[k % p * n + k / p] = rows.x[k];
      for (const View& x : {view(rows.x.data(), n, p), view(narrow.data(), n, p),
                            view(by_column.data(), n, p, 1, n)}) {
        const std::vector<double> predicted = predict(fit, x);
        for (Index i = 0; i < n; ++i) {
          double expected = fit.intercept[0];
          for (Index j = 0; j < p; ++j) expected += fit.coef[j] * rows.x[i * p + j];
          CHECK(fixtures::near(predicted[i], expected, 1e-12));
        }
      }
    }
  }
}
