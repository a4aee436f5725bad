// Every column that two-stage least squares needs is a linear combination of [1, X, D, Z, y]: the
// fitted D, the fitted y and the residuals. So their sums follow from the Gram matrix, and each
// stage and test is an ordinary least-squares fit of such sums.
#include "gramian/instruments.hpp"

#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>

#include "inference/basis.hpp"
#include "kernels/kernels.hpp"
#include "solve/absorbed.hpp"

namespace gramian {
namespace detail {
namespace {

/// A column of some stage, less the shift of the column at `place` of [1, X, D, Z, y].
struct Derived {
  Index place;
  LinearCombination coefs = {};  ///< Empty for the column at `place` itself.
};
using Design = std::vector<Derived>;

/// These places as they are, after those of `design`.
Design with(Design design, Index first, Index count) {
  for (Index k = 0; k < count; ++k) design.push_back({first + k});
  return design;
}

Design with(Design design, const Design& more) {
  design.insert(design.end(), more.begin(), more.end());
  return design;
}

/// A combination of a design's columns, as one of the `size` leading columns of [1, X, D, Z, y].
LinearCombination expanded(const LinearCombination& coefs, const Design& design, Index size) {
  LinearCombination sum(size);
  for (Index k = 0; k < coefs.size(); ++k) {
    const auto& [place, parts] = design[k];
    if (parts.size() == 0) sum.set(place, sum[place] + coefs[k]);
    kernels().add_scaled(sum.to(), coefs[k], parts.from(), std::min(size, parts.size()));
  }
  return sum;
}

/// A column's product with each of [1, X, D, Z, y].
DDVector products_with(const State& whole, const Derived& column) {
  if (column.coefs.size() > 0) return multiply(gram_from(whole), column.coefs);
  DDVector products(size_of(whole));
  for (Index j = 0; j < products.size(); ++j) products.set(j, entry(whole, column.place, j));
  return products;
}

/// Sums, and what is needed to judge their rank as that of the columns that they come from.
struct Problem {
  Problem(const State& whole, const Design& design, Index targets, InferenceOptions given)
      : state(zero_state(static_cast<Index>(design.size()))), options(std::move(given)) {
    const Absorbed before = options.absorbed;
    options.collinear = Collinear::drop;
    options.absorbed = {before.parameters, before.nested};
    add_counts(state, whole);
    for (Index i = 0; i < size_of(state); ++i) {
      const Index place = design[i].place;
      const DDVector products = products_with(whole, design[i]);
      for (Index j = 0; j <= i; ++j) {
        const Derived& other = design[j];
        const bool derived = other.coefs.size() > 0;
        set_entry(state, i, j, derived ? dot(products, other.coefs) : products[other.place]);
      }
      if (entry(state, i, i).high < 0) set_entry(state, i, i, {0, 0});
      state.shift[i] = whole.shift[place];
      state.rounding[i] = whole.rounding[place];
      if (place == 0) continue;
      const bool absorbing = !before.lengths.empty();
      options.absorbed.lengths.push_back(absorbing ? before.lengths.at(place - 1)
                                                   : std::sqrt(raw_squares(whole, place)));
      options.absorbed.errors.push_back(absorbing ? before.errors.at(place - 1) : 0);
    }
    for (Index i = 1; i < size_of(state); ++i) {
      const double noise =
          arithmetic_noise * arithmetic_noise * raw_squares(whole, design[i].place);
      if (design[i].coefs.size() == 0 || raw_squares(state, i) > noise) continue;
      state.shift[i] = 0;  // Nothing predicts this column, and its fit is rounding alone.
      for (Index j = 0; j < size_of(state); ++j) set_entry(state, i, j, {0, 0});
    }
    set_targets(state, targets);
  }

  [[nodiscard]] Inference fit() const { return Inference(Accumulator(state), options); }

  State state;
  InferenceOptions options;
};

/// The test that the last `count` coefficients, aliased ones aside, are all 0.
FTest test_of_last(const Inference& fit, Index count, Index target, const Covariance& covariance,
                   const Execution& execution) {
  const Index size = fit.coefficients();
  std::vector<double> rows;
  for (Index j = size - count; j < size; ++j) {
    if (!fit.basis().kept(fit.basis().first() + j)) continue;
    rows.resize(rows.size() + size);
    rows[rows.size() - size + j] = 1;
  }
  if (rows.empty()) return {not_a_number, 0, fit.df_resid(), Gap::aliased};
  return fit.f_test(rows, std::vector<double>(rows.size() / size), target, covariance, execution);
}

/// A fit's aliased features from place `first` of its design on, as features of the whole.
std::vector<Index> aliased_from(const Inference& fit, const Design& design, Index first) {
  std::vector<Index> found;
  for (const Index j : fit.solution().aliased) {
    if (1 + j >= first) found.push_back(design[1 + j].place - 1);
  }
  return found;
}

}  // namespace
}  // namespace detail

using namespace detail;

struct TwoStage::Stages {
  Stages(const State& state, Index instrumented, Index instruments, const InferenceOptions& given)
      : sums(state),
        options(given),
        y(1 + sums.features),
        d(y - instruments - instrumented),
        instrumented(instrumented),
        instruments(instruments),
        first_design(with(with(with({}, 0, d), y - instruments, instruments), d, instrumented)),
        first(Problem(sums, first_design, instrumented, options).fit()),
        redundant(aliased_from(first, first_design, d)) {
    options.execution.poll = {};
    for (Index j = 0; j < instrumented; ++j) {
      fitted.push_back({d + j, less_shift(first.basis().prediction(j), first_design, d + j)});
    }
    // A fit of y itself has the right coefficients, but the residuals of the fitted D.
    const Design design = second_design();
    const Inference trial = Problem(sums, with(design, y, 1), 1, options).fit();
    if (std::vector<Index> open = aliased_from(trial, design, d); !open.empty()) {
      throw Unidentified(std::move(open), redundant);
    }
    const LinearCombination prediction = trial.basis().prediction(0);
    std::vector<LinearCombination> residuals{
        expanded(trial.equations().residuals[0], with(with({}, 0, d + instrumented), y, 1), y + 1)};
    const DD squares = dot(residuals[0], multiply(gram_from(sums), residuals[0]));

    // In place of y stands its fit, plus noise of the right length at right angles to all else.
    Problem problem(sums, with(design, {{y, less_shift(prediction, design, y)}}), 1, options);
    const Index last = d + instrumented;
    if (squares.high > 0)
      set_entry(problem.state, last, last, entry(problem.state, last, last) + squares);
    problem.options.absorbed.tss = options.absorbed.tss;
    projected = std::make_unique<const Accumulator>(problem.state);
    projected_options = problem.options;
    second = std::make_unique<const Inference>(*projected, projected_options);

    std::vector<double> rss = second->equations().rss;
    for (Index j = 0; j < instrumented; ++j) {
      const Design own =
          with(Design(first_design.begin(), first_design.end() - instrumented), d + j, 1);
      residuals.push_back(expanded(first.equations().residuals[j], own, y + 1));
      rss.push_back(first.equations().rss[j]);
    }
    bread.inverse_squares = first.basis().inverse_squares;
    for (const LinearCombination& q : first.basis().columns) {
      bread.columns.push_back(expanded(q, first_design, bread.columns.empty() ? 1 : y));
    }
    const Equations& own = second->equations();
    equations.reset(new Equations{sums, bread, std::move(residuals), std::move(rss), own.df,
                                  own.frequency, first.equations().df.parameters});
  }

  /// A prediction of the column at `place`, about that column's shift.
  [[nodiscard]] LinearCombination less_shift(const LinearCombination& prediction,
                                             const Design& design, Index place) const {
    LinearCombination coefs = expanded(prediction, design, y + 1);
    coefs.set(0, coefs[0] + -sums.shift[place]);
    return coefs;
  }
  [[nodiscard]] Design second_design() const { return with(with({}, 0, d), fitted); }

  State sums;
  InferenceOptions options;
  Index y;  ///< The places of y and of the first column of D.
  Index d;
  Index instrumented;
  Index instruments;
  Design first_design;  ///< [1, X, Z, D].
  Inference first;
  std::vector<Index> redundant;
  Design fitted;
  std::unique_ptr<const Accumulator> projected;
  InferenceOptions projected_options;
  std::unique_ptr<const Inference> second;
  /// The first stage's. The second stage's columns lie in its span, so one meat serves both.
  Bread bread;
  std::unique_ptr<const Equations> equations;
};

Unidentified::Unidentified(std::vector<Index> instrumented, std::vector<Index> redundant)
    : std::invalid_argument("the instruments do not identify the coefficient of feature " +
                            std::to_string(instrumented.at(0))),
      instrumented(std::move(instrumented)),
      redundant(std::move(redundant)) {}

TwoStage::TwoStage(const Accumulator& sums, Index instrumented, Index instruments,
                   const InferenceOptions& options) {
  if (sums.targets() != 1 || instrumented < 1 || instruments < instrumented ||
      instruments > sums.features() - instrumented) {
    throw std::invalid_argument(
        "two-stage least squares takes one target, and among the features one or more "
        "instrumented columns and at least as many instruments");
  }
  stages_ = std::make_shared<const Stages>(sums.state(), instrumented, instruments, options);
}

const Inference& TwoStage::second_stage() const { return *stages_->second; }
const Accumulator& TwoStage::projected() const { return *stages_->projected; }
const InferenceOptions& TwoStage::projected_options() const { return stages_->projected_options; }
const std::vector<Index>& TwoStage::redundant() const { return stages_->redundant; }
const Equations& TwoStage::equations() const { return *stages_->equations; }

std::vector<Covariance> TwoStage::covariances(std::vector<Covariance> of_pass) const {
  const Stages& own = *stages_;
  if (static_cast<Index>(of_pass.size()) != 1 + own.instrumented) {
    throw std::invalid_argument("the covariances belong to another fit");
  }
  Covariance& of_y = of_pass[0];
  std::ignore = own.first.df(of_y);  // It refuses one of another size.
  if (of_y.high.empty()) return of_pass;
  // The coefficient on a column q of the second stage's basis is the sum, over the first stage's
  // columns p, of q'Wp / q'Wq times that on p.
  const Basis& basis = own.second->basis();
  const Design design = own.second_design();
  std::vector<DDVector> rows(basis.size(), DDVector(own.bread.inverse_squares.size()));
  for_products(basis.size(), own.y, own.options.execution, [&](Index k) {
    const DDVector products =
        multiply(gram_from(own.sums), expanded(basis.columns[k], design, own.y));
    for (Index i = 0; i < rows[k].size(); ++i) {
      rows[k].set(i, dot(own.bread.columns[i], products) * basis.inverse_squares[k]);
    }
  });
  const auto times = [&](const DDVector& a) {
    return multiply({of_y.high.data(), of_y.low.data()}, a);
  };
  DDVector product = congruence(rows, times, own.options.execution);
  of_y.high = std::move(product.high);
  of_y.low = std::move(product.low);
  return of_pass;
}

Summary TwoStage::summary(const Covariance& covariance) const {
  const Stages& own = *stages_;
  Summary out = own.second->summary(0, covariance, own.options.execution);
  out.log_likelihood = out.aic = out.bic = not_a_number;
  const bool absorbing = !own.options.absorbed.tss.empty();
  const Problem of_y(own.sums, with(with({}, 0, 2), own.y, 1), 1, own.options);
  const System system = system_of(of_y.state, own.options.fit_intercept, of_y.options.absorbed);
  const double r2 =
      r_squared(own.equations->rss[0], system.tss(0, out.centered && !absorbing).high);
  (absorbing ? out.within_r2 : out.r2) = r2;
  const double df_total = out.n - (out.centered ? 1 : 0);
  if (out.df_resid > 0) out.adj_r2 = 1 - (1 - out.r2) * df_total / out.df_resid;
  return out;
}

FTest TwoStage::first_stage(Index column, const Covariance& covariance) const {
  return test_of_last(stages_->first, stages_->instruments, column, covariance,
                      stages_->options.execution);
}

FTest TwoStage::endogeneity() const {
  const Stages& own = *stages_;
  // Beside D, its fit spans what its residuals do.
  const Design design = with(with(with({}, 0, own.d + own.instrumented), own.fitted), own.y, 1);
  return test_of_last(Problem(own.sums, design, 1, own.options).fit(), own.instrumented, 0, {},
                      own.options.execution);
}

Overidentification TwoStage::overidentification() const {
  const Stages& own = *stages_;
  const Index df = own.instruments - static_cast<Index>(own.redundant.size()) - own.instrumented;
  const Equations& fit = *own.equations;
  if (df <= 0 || fit.rss[0] == 0) return {not_a_number, df};
  const DDVector products = multiply(gram_from(own.sums), fit.residuals[0]);
  double explained = 0;
  for (Index k = 0; k < own.bread.inverse_squares.size(); ++k) {
    const DD product = dot(own.bread.columns[k], products);
    explained += (product * own.bread.inverse_squares[k] * product).high;
  }
  return {fit.df.n * explained / fit.rss[0], df};
}

}  // namespace gramian
