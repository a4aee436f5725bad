// Reading the fitted rows again, for their residuals and their leverage.
#pragma once

#include <memory>
#include <vector>

#include "gramian/robust.hpp"
#include "inference/leverage.hpp"

namespace gramian::detail {

/// Throws std::invalid_argument unless the batch has the fit's features, and its targets if any.
void require_columns(const Equations& fit, const Batch& batch);

void add_tally(Tally& total, const Tally& part);

/// Throws std::invalid_argument unless the tally is that of the fitted rows.
void verify_tally(const Equations& fit, const Tally& tally);

class SecondPass {
 public:
  /// Borrows its arguments. `raw` is as for Evaluator.
  SecondPass(const Equations& fit, const Batch& batch, bool leverage, bool raw,
             const Execution& execution, const double* absorbed_leverage = nullptr);

  [[nodiscard]] const Evaluator& evaluator() const { return evaluator_; }

  /// Has `read` evaluate this too, as in Evaluator::add. Call it before any block is made.
  Index also(const LinearCombination& coefs, double length) {
    return evaluator_.add(coefs, length);
  }

  /// Reads a block, and adds it to `tally`.
  void read(Block& block, Index first, Index rows, Tally& tally) const;

  // Of a block that has been read. An absent row has a weight and a residual of 0.
  [[nodiscard]] static const double* weights(const Block& block) {
    return block.weights() != nullptr ? block.weights() : block.column(0);
  }
  [[nodiscard]] double* residuals(const Block& block, Index target) const {
    return block.column(checksum_ + 1 + target);
  }
  /// Turns each residual e into w e / sigma.
  void weigh_residuals(const Block& block) const;
  [[nodiscard]] const double* leverage(const Block& block) const {
    return block.column(evaluator_.squares());
  }

 private:
  const Equations& fit_;
  Evaluator evaluator_;
  std::shared_ptr<const Leverage> leverage_;
  const double* absorbed_leverage_;
  Index checksum_;
};

}  // namespace gramian::detail
