// Reading the fitted rows again, for their residuals and their leverage.
#pragma once

#include <memory>
#include <vector>

#include "gramian/robust.hpp"
#include "inference/leverage.hpp"

namespace gramian::detail {

/// Throws std::invalid_argument unless the batch has the fit's features, and its targets if any.
void require_columns(const Basis& basis, const Batch& batch);

void add_tally(Tally& total, const Tally& part);

/// Throws std::invalid_argument unless the tally is that of the fitted rows.
void verify_tally(const Basis& basis, const Tally& tally);

class SecondPass {
 public:
  /// Borrows its arguments. `raw` is as for Forms.
  SecondPass(const Basis& basis, const Batch& batch, bool leverage, bool raw,
             const Execution& execution);

  [[nodiscard]] const Forms& forms() const { return forms_; }

  /// Reads a block, and adds it to `tally`.
  void read(Block& block, Index first, Index rows, Tally& tally) const;

  // Of a block that has been read. An absent row has a weight and a residual of 0.
  [[nodiscard]] static const double* weights(const Block& block) {
    return block.weights() != nullptr ? block.weights() : block.column(0);
  }
  [[nodiscard]] double* residuals(const Block& block, Index target) const {
    return block.column(probe_ + 1 + target);
  }
  [[nodiscard]] const double* leverage(const Block& block) const {
    return block.column(forms_.squares());
  }

 private:
  const Basis& basis_;
  Forms forms_;
  std::shared_ptr<const Leverage> leverage_;
  Index probe_;
};

}  // namespace gramian::detail
