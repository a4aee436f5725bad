// Absorbed effects against the regression on their dummies.
#include <Eigen/Dense>
#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "fixtures.hpp"

using namespace gramian;

namespace {

using Codes = std::vector<std::int32_t>;

/// Workers of four rows, who move on round a ring of firms.
struct Ring {
  explicit Ring(Index rows, Index firm_count)
      : levels{rows / 4, firm_count},
        x(fixtures::integers(rows, 50, 1)),
        y(fixtures::integers(rows, 50, 2)) {
    for (Index i = 0; i < rows; ++i) {
      workers.push_back(static_cast<std::int32_t>(i / 4));
      firms.push_back(static_cast<std::int32_t>((i / 4 + i % 4) % firm_count));
    }
  }
  [[nodiscard]] AbsorbedFit fit(int threads = 0) const {
    GraphOptions options;
    options.execution.threads = threads;
    return fit_absorbed(view(x), view(y), {workers.data(), firms.data()}, levels, options);
  }

  std::vector<Index> levels;
  std::vector<double> x;
  std::vector<double> y;
  Codes workers;
  Codes firms;
};

Inference inference_of(const AbsorbedFit& fit) {
  InferenceOptions options;
  options.fit_intercept = false;
  options.collinear = Collinear::drop;
  options.absorbed = fit.absorbed;
  return Inference(fit.sums, options);
}

/// Each effect's level in row i, given a random whole number from 0.
template <class LevelsOf>
std::vector<Codes> effects_of(Index rows, LevelsOf levels_of) {
  std::vector<Codes> effects;
  for (Index i = 0; i < rows; ++i) {
    const std::vector<Index> levels = levels_of(i, static_cast<Index>(hash_word(7, i + 1) >> 20U));
    effects.resize(levels.size());
    for (std::size_t k = 0; k < levels.size(); ++k)
      effects[k].push_back(static_cast<std::int32_t>(levels[k]));
  }
  return effects;
}

/// A weighted fit that has each row's levels twice, so that none is a singleton or has leverage 1.
struct Doubled {
  explicit Doubled(std::vector<Codes> given) : effects(std::move(given)) {
    for (Codes& own : effects) {
      const Codes once = own;
      own.insert(own.end(), once.begin(), once.end());
      codes.push_back(own.data());
      levels.push_back(*std::max_element(own.begin(), own.end()) + 1);
    }
    for (Index i = 0; i < rows; ++i) weights.push_back(static_cast<double>(1 + i % 3));
  }
  [[nodiscard]] AbsorbedFit fit() const {
    return fit_absorbed(view(x), view(y), codes, levels, {weights.data()});
  }

  std::vector<Codes> effects;
  Index rows = 2 * static_cast<Index>(effects[0].size());
  std::vector<double> x = fixtures::integers(rows, 50, 1);
  std::vector<double> y = fixtures::integers(rows, 50, 2);
  std::vector<double> weights;
  EffectCodes codes;
  std::vector<Index> levels;
};

void check_against_dummies(const Doubled& data) {
  const Index rows = data.rows;
  const Eigen::ArrayXd roots = Eigen::ArrayXd::Map(data.weights.data(), rows).sqrt();
  Eigen::MatrixXd dummies = Eigen::MatrixXd::Zero(
      rows, std::accumulate(data.levels.begin(), data.levels.end(), Index{0}));
  for (Index k = 0, first = 0; first < dummies.cols(); first += data.levels[k++]) {
    for (Index i = 0; i < rows; ++i) dummies(i, first + data.codes[k][i]) = roots[i];
  }
  Eigen::ColPivHouseholderQR<Eigen::MatrixXd> qr(dummies);
  const Index rank = qr.setThreshold(1e-9).rank();
  const Eigen::MatrixXd basis = qr.householderQ() * Eigen::MatrixXd::Identity(rows, rank);
  const auto demeaned = [&](const std::vector<double>& values) -> Eigen::ArrayXd {
    const Eigen::VectorXd weighted = roots * Eigen::ArrayXd::Map(values.data(), rows);
    return weighted - basis * (basis.transpose() * weighted);
  };
  const Eigen::ArrayXd x = demeaned(data.x);
  const Eigen::ArrayXd y = demeaned(data.y);
  const Eigen::ArrayXd pulls = x / x.square().sum();
  const double slope = (pulls * y).sum();
  const Eigen::ArrayXd left = 1 - basis.array().square().rowwise().sum() - pulls * x;

  AbsorbedFit fit = data.fit();
  CHECK(fit.graph.rank() == rank);
  const Inference inference = inference_of(fit);
  CHECK(fixtures::near(inference.summary().coef[0] / slope, 1, 1e-10));
  std::vector<double> leverage = fit.graph.leverage(data.codes, rows);
  for (Index i = 0; i < rows; ++i) leverage[i] *= data.weights[i];
  for (const auto& [kind, power] : {std::pair(Robust::hc2, 1), std::pair(Robust::hc3, 2)}) {
    RobustSums sums(kind);
    sums.add(inference, view(fit.demeaned.data(), rows, 1, 1, rows),
             view(fit.demeaned.data() + rows, rows, 1, 1, rows), {view(data.weights)}, {},
             leverage.data());
    const double error = std::sqrt(((pulls * (y - slope * x)).square() / left.pow(power)).sum());
    CHECK(fixtures::near(inference.summary(0, sums.finish(inference)[0]).std_err[0] / error, 1,
                         1e-10));
  }
}

}  // namespace

TEST_CASE("absorbed effects give the dummy regression") {
  const Ring ring(240, 20);
  Columns dummies = view(ring.x);
  dummies.append(Indicator{view(ring.workers), 60}).append(Indicator{view(ring.firms), 20});
  InferenceOptions options;
  options.collinear = Collinear::drop;
  const Summary expected = Inference(Accumulator(81).add(dummies, view(ring.y)), options).summary();
  const Summary found = inference_of(ring.fit()).summary();
  CHECK(found.df_resid == expected.df_resid);
  CHECK(fixtures::near(found.coef[0] / expected.coef[1], 1, 1e-12));
  CHECK(fixtures::near(found.std_err[0] / expected.std_err[1], 1, 1e-12));
  CHECK(fixtures::near(found.r2, expected.r2, 1e-12));
}

TEST_CASE("a long ring of effects explains what it spans, with the same bits on any threads") {
  Ring ring(200000, 5000);
  for (std::size_t i = 0; i < ring.x.size(); ++i) ring.x[i] = ring.firms[i] - ring.workers[i] % 977;
  const AbsorbedFit fit = ring.fit(1);
  CHECK(inference_of(fit).solution().aliased == std::vector<Index>{0});
  CHECK(fixtures::same_bits(fit.sums, ring.fit(3).sums));
}

TEST_CASE("singletons are dropped repeatedly, and components counted") {
  const Codes workers{0, 0, 0, 0, 1, 1, 2, 2, 3, -1};
  const Codes firms{0, 0, 1, 1, 2, 2, 2, 3, 3, 0};
  EffectGraph graph({workers.data(), firms.data()}, {4, 4}, 10);
  CHECK(graph.singletons() == 3);
  CHECK(graph.weights(0) == std::vector<double>{4, 2, 0, 0});
  CHECK(graph.components(0, 1).second == Codes{0, 0, 1, -1});
  CHECK(graph.rank() == 3);
  const std::vector<double> leverage = graph.leverage({workers.data(), firms.data()}, 10);
  for (Index i = 0; i < 10; ++i) CHECK(fixtures::near(leverage[i], i < 6 ? 0.5 : 0, 1e-15));
}

TEST_CASE("bad codes and values are refused") {
  Ring ring(240, 20);
  ring.x[7] = std::nan("");
  CHECK_THROWS_AS(static_cast<void>(ring.fit()), BadValue);
  ring.firms[3] = 20;
  CHECK_THROWS_AS(static_cast<void>(ring.fit()), std::invalid_argument);
}

TEST_CASE("several effects have the rank, and the HC2 and HC3 errors, of their dummies") {
  using Levels = std::vector<Index>;
  const auto check = [](Index rows, auto levels_of) {
    check_against_dummies(Doubled(effects_of(rows, levels_of)));
  };
  SUBCASE("crossed") {
    check(90, [](Index i, Index lot) { return Levels{i / 5, lot % 9, lot / 9 % 4}; });
  }
  SUBCASE("nested and apart") {
    check(90, [](Index i, Index lot) { return Levels{i / 15, i / 5, i / 30 * 4 + lot % 4}; });
  }
  SUBCASE("age is year less birth") {
    check(120, [](Index i, Index lot) { return Levels{i / 6, lot % 9, lot % 9 + i / 6 % 4}; });
  }
  SUBCASE("each pair of three keys") {
    check(80, [](Index i, Index) { return Levels{i / 4, i / 20 * 4 + i % 4, i % 20}; });
  }
  SUBCASE("a chain, whose factor is sparse") {
    check(210, [](Index i, Index) { return Levels{i / 3, i / 3 + i % 3 / 2}; });
  }
}

TEST_CASE("effects that nearly span each other explain a sum of theirs") {
  constexpr Index levels = 500;
  // The reduced matrix is dense where workers move anywhere, and banded where they move nearby.
  for (const bool anywhere : {true, false}) {
    Doubled data(effects_of(16 * levels, [&](Index i, Index lot) {
      const Index a = anywhere ? lot % levels : i / 16 + i % 8;
      return std::vector<Index>{i / 8, a, a + i / 8 % 7};
    }));
    const Summary expected = inference_of(data.fit()).summary();
    for (Index i = 0; i < data.rows; ++i)
      data.y[i] +=
          2 * data.x[i] + 0x1p-8 * data.codes[1][i] * data.codes[1][i] - data.codes[2][i] % 11;
    const Summary found = inference_of(data.fit()).summary();
    CHECK(fixtures::near(found.coef[0], expected.coef[0] + 2, 1e-11));
    CHECK(fixtures::near(found.std_err[0] / expected.std_err[0], 1, 1e-11));
  }
}

TEST_CASE("whole keys are numbered in rising order, unless they lie far apart") {
  std::vector<std::int64_t> keys{3, -2, 3, 0};
  Codes codes(4);
  CHECK(code_integers(keys.data(), 4, codes.data()) == std::vector<std::int64_t>{-2, 0, 3});
  CHECK(codes == Codes{2, 0, 2, 1});
  keys[3] = INT64_MAX;
  CHECK(code_integers(keys.data(), 4, codes.data()).empty());
}
