// Absorbed effects against the regression on their dummies.
#include <algorithm>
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
