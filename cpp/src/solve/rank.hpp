// Which columns a fit keeps.
//
// For float64 input the rule of linalg/rank_rule.hpp settles it. The resolution of float32 and
// float16 is so coarse that the rule can also swallow directions that carry signal. A column that
// is aliased at its type's resolution, but not at float64's, is therefore only *doubtful*: it is
// aliased if the fit loses no more by that than chance would explain, and kept otherwise.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>

#include "linalg/ldlt.hpp"
#include "solve/system.hpp"

namespace gramian::detail {

/// Bounds on how often pure rounding passes for signal, in a column's last bits and otherwise. The
/// true rates are 10 to 50 times lower. Less would let more signal go.
inline constexpr double false_alarms_in_last_bits = 1e-4;
inline constexpr double false_alarms = 1e-2;

/// A residual in a column's last bits is below this share of its spread. Real signal often lies in
/// float16's last bits, so beside that type the share is one that its rounding never falls below.
constexpr double last_bits_share(double coarsest) {
  return coarsest > relative_resolution(0x1p-24) ? 1e-5 : 1e-3;
}

/// Where doubtful columns would fit every row, no test is left to tell signal from rounding, and a
/// residual's length must: this is the most that passes for rounding. The columns' roundings are
/// independent, so `squares` sums the squares of the tolerance's terms, and they spread over all
/// rows, of which the kept columns leave `spare`. A tenth of a column's spread is always signal.
inline double likely_rounding(double squares, Index spare, std::int64_t rows, double spread) {
  const double share = std::min(1.0, 4 * static_cast<double>(spare) / static_cast<double>(rows));
  return std::min(std::sqrt(share * squares), spread / 10);
}

/// Decides the rank, and factors the kept features.
std::shared_ptr<const Ldlt> factor_with_rank(const System& system, double ridge,
                                             const Execution& execution);

/// The factor behind a least-squares fit of this system. If the fit holds none, it is made now,
/// with the fit's aliased columns left out: the rank is not decided again.
std::shared_ptr<const Ldlt> factor_of(const System& system, const Solution& fit,
                                      const Execution& execution);

/// The length of rounding that aliased column j's dependence may hold.
double alias_tolerance(const System& system, const Ldlt& factor, Index j);

/// Whether aliased column j is a constant (zero, without an intercept), whatever the others are.
bool is_constant(const System& system, const Ldlt& factor, Index j);

/// Whether the intercept, or else a combination of the kept columns, is a constant other than 0.
bool spans_constant(const System& system, const Ldlt& factor);

/// The same, given a constant's coefficients on the columns and the squares that they leave of it.
bool spans_constant(const System& system, const DDVector& coef, double squares);

/// How much a doubtful column's residual looks like rounding, from least to most.
enum class ResidualKind : std::uint8_t {
  large,
  last_bits,  ///< In the column's last bits and far below its spread, like a float32 total's.
  uneven_last_bits,  ///< Likewise, and the rows differ in size or weight, as then its errors do.
};

/// That of a residual of this length in column j.
ResidualKind residual_kind(const System& system, Index j, double residual_length);

/// What one target's fit would lose without some doubtful columns.
struct Loss {
  double squares;  ///< The rise in the residual sum of squares.
  Index columns;   ///< The fall in the rank.
  double rss;      ///< This and `rank` are those of the fit that keeps the columns.
  Index rank;
  ResidualKind kind = ResidualKind::uneven_last_bits;  ///< The least among the columns.
};

bool chance_explains(const System& system, Index target, const Loss& loss);

}  // namespace gramian::detail
