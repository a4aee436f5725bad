// The matrices that the worked steps show.
#include "gramian/inference.hpp"
#include "inference/basis.hpp"
#include "solve/penalty.hpp"
#include "solve/rank.hpp"

namespace gramian {

using namespace detail;

NormalEquation normal_equation(const Accumulator& sums, bool fit_intercept, double alpha,
                               const Execution& execution) {
  require_penalty("alpha", alpha);
  const System system(sums.state(), fit_intercept);
  const Basis basis(sums.state(), system, *factor_with_rank(system, alpha, execution), execution);
  const Index columns = size_of(basis.sums);
  const State raw = shifted(basis.sums, std::vector<double>(columns));
  NormalEquation out;
  for (Index i = basis.first(); i < basis.size(); ++i) {
    for (Index j = basis.first(); j < columns; ++j) {
      (j < basis.size() ? out.xtx : out.xty).push_back(entry(raw, i, j).high);
    }
  }
  const auto times = [&](const DDVector& a) { return basis.covariance_times(a); };
  out.inverse = square_of(congruence(basis.unit_coordinates(Collinear::drop), times, execution),
                          basis.size() - basis.first());
  for (Index j = 1; j < columns; ++j) {
    out.mean.push_back((entry(raw, j, 0) / entry(raw, 0, 0)).high);
    out.with_first.push_back((basis.centered(j, 1) / entry(raw, 0, 0)).high);
  }
  return out;
}

}  // namespace gramian
