#include "inference/leverage.hpp"

#include <cmath>

#include "inference/basis.hpp"

namespace gramian::detail {

std::shared_ptr<const Leverage> Leverage::prepare(const Equations& fit, const Batch& batch,
                                                  Evaluator& evaluator,
                                                  const Execution& execution) {
  std::unique_lock<std::mutex> lock(fit.leverage_mutex);
  std::shared_ptr<const Leverage> leverage = fit.last_leverage;
  lock.unlock();
  if (!leverage || leverage->sparse_places_ != batch.sparse_places) {
    leverage = std::make_shared<const Leverage>(fit, batch, execution);
    lock.lock();
    fit.last_leverage = leverage;
    lock.unlock();
  }
  for (const LinearCombination& q : leverage->dense_) evaluator.add_square(q);
  return leverage;
}

Leverage::Leverage(const Equations& fit, const Batch& batch, const Execution& execution)
    : sparse_places_(batch.sparse_places), sparse_inverse_(row_start(batch.sparse_cols())) {
  std::vector<double> shift = fit.sums.shift;
  if (!fit.bread.kept(0)) shift.assign(shift.size(), 0);
  std::vector<Index> order = sparse_places_;
  for (const Index place : order) shift[place] = 0;
  for (const Index place : batch.dense_places) {
    if (place < fit.size()) order.push_back(place);
  }
  // Columns that the model leaves out become zeros, which get no pivot.
  const State sums = shifted(fit.sums, shift);
  const auto size = static_cast<Index>(order.size());
  DDVector gram(row_start(size));
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) {
      if (!fit.bread.kept(order[i]) || !fit.bread.kept(order[j])) continue;
      gram.set(packed(i, j), entry(sums, order[i], order[j]));
    }
  }
  const std::vector<double> exact(size);
  const Index sparse = batch.sparse_cols();
  const Ldlt leading(gram.from(), sparse, 0, exact, execution);
  for_products(sparse, sparse, execution, [&](Index i) {
    DDVector unit(sparse);
    unit.high[i] = 1;
    leading.solve(unit);
    for (Index j = 0; j <= i; ++j) sparse_inverse_.set(packed(i, j), unit[j]);
  });

  const Ldlt factor(gram.from(), size, 0, exact, execution);
  for (const DDVector& residual : inverse_rows(factor, sparse, execution)) {
    const double scale = std::sqrt(factor.inverse_pivot(residual.size() - 1).high);
    if (scale == 0) continue;
    LinearCombination& q = dense_.emplace_back(fit.size());
    for (Index i = 0; i < residual.size(); ++i) {
      const Index place = order[i];
      const DD coef = residual[i] * scale;
      q.set(place, q[place] + coef);
      q.set(0, q[0] + coef * (fit.sums.shift[place] - shift[place]));
    }
  }
}

double* Leverage::complete(const Evaluator& evaluator, const Block& block) const {
  double* squares = block.column(evaluator.squares());
  const Entries entries = block.entries();
  for (Index i = 0; i < block.rows() && !sparse_places_.empty(); ++i) {
    DD half{0, 0};
    for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
      for (Index f = entries.starts[i]; f <= e; ++f) {
        DD term = sparse_inverse_[row_start(entries.columns[e]) + entries.columns[f]];
        if (!entries.all_ones) term = term * entries.values[e] * entries.values[f];
        half = half + (f < e ? term : DD{term.high / 2, term.low / 2});
      }
    }
    squares[i] += 2 * half.high;
  }
  return squares;
}

}  // namespace gramian::detail
