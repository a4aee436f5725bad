#include "solve/active_set.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "solve/rank.hpp"

namespace gramian::detail {
namespace {

/// A round admits this many columns, and one more for each `held_per_newcomer` held. More would
/// save rounds, but more of them would have to leave again.
constexpr Index least_newcomers = 4;
constexpr Index held_per_newcomer = 4;
/// An exchange must save this share of the penalty that it moves; less is rounding.
constexpr double least_saving = 1e-12;
/// One that would lose less than this is a tie, even where the input was rounded to float32.
constexpr double tied_loss = 1e-6;
/// A little over 1, so that rounding cannot hide a coefficient that ends at 0.
constexpr double whole_step = 1 + 0x1p-52;
/// No limit, but one that double-double can compute with.
constexpr double largest_exchange = 1e290;
/// Far more than any problem has been seen to take.
constexpr Index most_rounds_per_column = 100;

}  // namespace

ActiveSet::ActiveSet(const Penalised& problem, const DDVector& start, const Execution& execution)
    : problem_(problem),
      factor_(problem.system->gram.from(), problem.ridge,
              problem.system->resolution_under(problem.ridge)),
      coef_(problem.size()),
      signs_(problem.size()) {
  for (Index j = 0; j < problem.size(); ++j) {
    if (start.high[j] == 0) continue;
    if (execution.poll) execution.poll();
    const Projection projection = factor_.project(j);
    if (projection.aliased) continue;
    factor_.append(projection);
    coef_.set(j, start[j]);
    signs_[j] = std::copysign(1.0, start.high[j]);
  }
}

void ActiveSet::minimise(const Penalised& problem, const Execution& execution) {
  problem_ = problem;
  const std::vector<Candidate> left = converge(execution);
  if (problem.system->coarse() && problem.ridge == 0) admit_signal(left, execution);
}

/// Gives the candidates that are left at the optimum.
std::vector<Candidate> ActiveSet::converge(const Execution& execution) {
  settle(execution);
  for (Index round = 0; round <= most_rounds_per_column * (problem_.size() + 1); ++round) {
    std::vector<Candidate> candidates = find_candidates(problem_, coef_);
    if (!improve(candidates, execution)) return candidates;
  }
  throw std::runtime_error("the design is too ill-conditioned to choose its active columns");
}

/// Candidates that would lower the objective may have been kept out only by a coarse type's
/// resolution. As in rank.hpp, they come in if they gain more than chance explains.
void ActiveSet::admit_signal(const std::vector<Candidate>& left, const Execution& execution) {
  if (left.empty() || left.front().excess == 0) return;
  const System& system = *problem_.system;
  ActiveSet fine = *this;
  fine.factor_.judge_by(system.fine_resolution);
  fine.converge(execution);
  const double rss = system.rss(problem_.target, fine.coef_);
  Loss loss{system.rss(problem_.target, coef_) - rss, 0, rss, fine.factor_.size()};
  for (Index j = 0; j < problem_.size(); ++j) {
    const double shrunk = std::abs(coef_.high[j]) - std::abs(fine.coef_.high[j]);
    loss.squares += 2 * problem_.threshold.high * shrunk;
    if (coef_.high[j] != 0 || fine.coef_.high[j] == 0) continue;
    loss.columns += 1;
    const double length = std::sqrt(std::abs(factor_.project(j).pivot.high));
    loss.kind = std::min(loss.kind, residual_kind(system, j, length));
  }
  if (!chance_explains(system, problem_.target, loss)) *this = std::move(fine);
}

/// Goes along `step`, which is by position, until a coefficient reaches 0, and lets those that do
/// leave. Does nothing, and gives false, if none does within `limit` steps.
bool ActiveSet::move(const DDVector& step, double limit, DD& taken) {
  std::vector<Index> leaving;
  for (Index k = 0; k < step.size(); ++k) {
    const Index j = factor_.column(k);
    if (coef_.high[j] != 0 && signs_[j] * step.high[k] >= 0) continue;
    if (signs_[j] * step.high[k] > 0) continue;
    if (std::abs(coef_.high[j]) > 2 * limit * std::abs(step.high[k])) continue;
    const DD room = coef_.high[j] == 0 ? DD{0, 0} : -coef_[j] / step[k];
    if ((room + -limit).high > 0) continue;
    const double beyond = leaving.empty() ? -1 : (room - taken).high;
    if (beyond < 0) {
      leaving.clear();
      taken = room;
    }
    if (beyond <= 0) leaving.push_back(k);
  }
  if (leaving.empty()) return false;

  for (Index k = 0; k < step.size(); ++k) {
    const Index j = factor_.column(k);
    const DD value = coef_[j] + taken * step[k];
    coef_.set(j, signs_[j] * value.high > 0 ? value : DD{0, 0});
  }
  for (auto k = leaving.rbegin(); k != leaving.rend(); ++k) {
    coef_.set(factor_.column(*k), {0, 0});
    factor_.remove(*k);
  }
  return true;
}

/// Moves to the minimum over the columns held, less those whose signs do not allow it.
void ActiveSet::settle(const Execution& execution) {
  while (true) {
    if (execution.poll) execution.poll();
    DDVector goal(factor_.size());
    for (Index k = 0; k < goal.size(); ++k) {
      goal.set(k, problem_.side(factor_.column(k), signs_[factor_.column(k)]));
    }
    factor_.solve(goal);
    DDVector step(goal.size());
    for (Index k = 0; k < goal.size(); ++k) step.set(k, goal[k] - coef_[factor_.column(k)]);
    if (DD taken{}; move(step, whole_step, taken)) continue;
    for (Index k = 0; k < goal.size(); ++k) coef_.set(factor_.column(k), goal[k]);
    return;
  }
}

/// One round. Gives false if no candidate lowers the objective.
bool ActiveSet::improve(const std::vector<Candidate>& candidates, const Execution& execution) {
  const Index quota = least_newcomers + factor_.size() / held_per_newcomer;
  auto next = candidates.begin();
  while (next != candidates.end() && next->excess > 0) {
    auto first = next;
    for (; next != candidates.end() && next->excess > 0 && next - first < quota; ++next) {
      if (execution.poll) execution.poll();
      const Projection projection = factor_.project(next->column);
      signs_[next->column] = next->sign;
      if (!projection.aliased) {
        factor_.append(projection);
        continue;
      }
      // An exchange is sure to gain only from a settled point.
      if (next != first) break;
      if (exchange(projection, next->sign)) {
        settle(execution);
        return true;
      }
      ++first;
    }
    settle(execution);
    // In exact arithmetic one newcomer at least stays.
    if (std::any_of(first, next, [&](const Candidate& c) { return coef_.high[c.column] != 0; })) {
      return true;
    }
  }
  return false;
}

/// The penalty saved by giving an aliased column the work of those that explain it, as a share of
/// all the penalty that moves.
double ActiveSet::saving(const Projection& projection, double sign) const {
  if (problem_.threshold.high == 0) return 0;
  double saved = -1;
  double moved = 1;
  for (Index k = 0; k < factor_.size(); ++k) {
    saved += sign * signs_[factor_.column(k)] * projection.coef.high[k];
    moved += std::abs(projection.coef.high[k]);
  }
  return saved / moved;
}

/// Grows an aliased column, leaving the predictions as they are, until it has displaced what
/// explains it. Gives whether anything moved.
bool ActiveSet::exchange(Projection projection, double sign) {
  const Index held = factor_.size();
  DD value{0, 0};
  while (projection.aliased && saving(projection, sign) > least_saving) {
    DDVector step(factor_.size());
    for (Index k = 0; k < step.size(); ++k) step.set(k, projection.coef[k] * -sign);
    DD taken{};
    if (!move(step, largest_exchange, taken)) break;
    value = value + taken * sign;
    projection = factor_.project(projection.column);
  }
  if (projection.aliased) return factor_.size() < held;
  factor_.append(projection);
  coef_.set(projection.column, value);
  return true;
}

std::vector<Index> ActiveSet::ties(const Execution& execution) const {
  std::vector<Index> tied;
  for (const Candidate& candidate : find_candidates(problem_, coef_)) {
    if (execution.poll) execution.poll();
    const Projection projection = factor_.project(candidate.column);
    if (projection.aliased && saving(projection, candidate.sign) >= -tied_loss) {
      tied.push_back(candidate.column);
    }
  }
  return tied;
}

}  // namespace gramian::detail
