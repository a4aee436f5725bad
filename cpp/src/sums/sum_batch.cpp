#include "sums/sum_batch.hpp"

#include <algorithm>
#include <cstdint>

#include "rows/pass.hpp"
#include "sums/exact_pass.hpp"
#include "sums/plain_pass.hpp"
#include "sums/sparse_pass.hpp"
#include "sums/weakness.hpp"

namespace gramian::detail {
namespace {

/// Up to this many rows times columns squared, compensating costs less than judging plain sums.
constexpr double nearly_free = 0x1p17;
/// Up to this many, allowing for later rows takes microseconds, and is done even if none will come.
constexpr double cheaply_guarded = 0x1p19;
/// A trial takes this many rows a column, or more: enough to show what is weak, and a
/// small part of the batch.
constexpr Index trial_rows_per_column = 3;
constexpr Index least_trial_rows = 256;
constexpr Index batch_over_trial = 24;

double work_of(const Batch& batch) {
  return static_cast<double>(batch.rows) *
         static_cast<double>(batch.dense_cols() * batch.dense_cols());
}

/// Nothing if only compensated products will do, or more than `most_residuals`.
std::optional<State> sum_without_compensation(const Batch& batch, const Execution& execution,
                                              std::size_t most_residuals = SIZE_MAX) {
  const Index size = batch.dense_cols();
  const std::vector<double> shift = sample_shift(batch);
  // A bad value in the shift would spread to every row; the other pass finds where it is.
  if (!kernels().all_finite(shift.data(), size)) return std::nullopt;
  const Scope scope = batch.whole && work_of(batch) > cheaply_guarded ? Scope::whole : Scope::part;
  std::optional<Remedy> remedy{std::in_place};
  const Index trial_rows = std::max(least_trial_rows, trial_rows_per_column * size);
  if (batch.rows >= batch_over_trial * trial_rows) {
    const PlainSums trial = sum_sample(batch, shift, trial_rows, execution);
    if (trial.state.rows >= 2 * size) {
      remedy = find_remedy(trial.state, batch.targets, Scope::sample, execution, trial.error);
    }
    if (!remedy || remedy->residuals.size() > most_residuals) return std::nullopt;
  }

  PlainSums sums = sum_plainly(batch, shift, remedy->residuals, execution);
  const auto refuse_bad = [&] {
    refuse_bad_sums(batch, sums.state, batch.dense_places, 0, batch.rows);
  };
  const auto accurate = [&] {
    return keeps_promise(sums, remedy->residuals, batch.targets, scope, execution);
  };
  if (!remedy->residuals.empty()) {
    const bool replaced = added_columns(batch, remedy->residuals) == 0;
    if (replaced) restore(sums, remedy->residuals);
    if (accurate()) {
      if (!replaced) restore(sums, remedy->residuals);
      refuse_bad();
      return std::move(sums.state);
    }
    if (replaced) sum_last_column(batch, sums.state, execution);
  }
  refuse_bad();
  remedy = find_remedy(sums.state, batch.targets, scope, execution, sums.error);
  if (!remedy || remedy->residuals.size() > most_residuals) return std::nullopt;
  sums.state.spare = remedy->spare;
  if (remedy->small_coefficients) compensate_targets(batch, sums.state, execution);
  if (remedy->residuals.empty()) return std::move(sums.state);
  sums.residual_rows = sum_residuals(batch, shift, remedy->residuals, execution);
  // The only target's residual is at right angles to columns that have just been found strong.
  const bool lone_target = batch.targets == 1 && remedy->residuals.front().column() == size - 1;
  if (!lone_target && !accurate()) return std::nullopt;
  restore(sums, remedy->residuals);
  return std::move(sums.state);
}

State sum_columns(const Batch& batch, const Execution& execution, bool compensated) {
  if (!batch.sparse.empty()) return sum_with_sparse(batch, execution);
  if (!compensated && work_of(batch) > nearly_free && batch.rows > batch.dense_cols()) {
    if (std::optional<State> state = sum_without_compensation(batch, execution)) {
      return std::move(*state);
    }
  }
  return sum_exactly(batch, execution);
}

double rounding_of(const View& values) {
  return values.dtype == Dtype::float16   ? 0x1p-11
         : values.dtype == Dtype::float32 ? 0x1p-24
                                          : 0x1p-53;
}
double rounding_of(const Sparse& part) { return rounding_of(part.values); }
double rounding_of(const Indicator& part) { return part.values ? rounding_of(*part.values) : 0; }

}  // namespace

double rounding_of(const Part& part) {
  return std::visit([](const auto& kind) { return rounding_of(kind); }, part);
}

void describe_columns(const Batch& batch, State& state) {
  for (const auto& [view, column] : batch.dense) {
    std::fill_n(&state.rounding[batch.dense_places[column]], view->cols, rounding_of(*view));
  }
  for (const auto& [part, column] : batch.sparse) {
    std::visit(
        [&, first = column](const auto& kind) {
          for (Index j = 0; j < kind.cols; ++j) {
            state.rounding[batch.sparse_places[first + j]] = rounding_of(kind);
          }
        },
        *part);
  }
}

namespace {

/// Makes the sums of a batch's columns those of its features and targets.
State finished(const Batch& batch, State state) {
  set_targets(state, batch.targets);
  describe_columns(batch, state);
  return state;
}

}  // namespace

std::optional<State> sum_if_plain(const Batch& batch, const Execution& execution) {
  constexpr std::size_t few_residuals = 8;
  if (batch.rows <= batch.dense_cols()) return std::nullopt;
  std::optional<State> state = sum_without_compensation(batch, execution, few_residuals);
  if (!state) return std::nullopt;
  return finished(batch, std::move(*state));
}

State sum_batch(const Batch& batch, const Execution& execution, bool compensated) {
  State state;
  try {
    state = sum_columns(batch, execution, compensated);
  } catch (const BadValue& found) {
    // Samples skip about, and blocks are screened only for some faults: name the first bad row.
    Block::refuse_bad_values(batch, 0, found.row + 1);
    throw;
  }
  if (!batch.whole) state.spare = nullptr;
  return finished(batch, std::move(state));
}

}  // namespace gramian::detail
