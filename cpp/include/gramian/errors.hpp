// Misuse throws std::invalid_argument. The classes here add what a caller needs to reword it.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "gramian/view.hpp"

namespace gramian {

enum class Operand : std::uint8_t { x, y, weights, clusters };

enum class Fault : std::uint8_t {
  missing,    ///< NaN, a null or a masked cell.
  infinite,   ///< Never skipped, except in a row of weight 0.
  negative,   ///< A weight.
  too_large,  ///< The column's squares overflow.
  too_small,  ///< The column's squares underflow.
};

/// A value that no fit can use. `row` is -1 where a whole column is at fault.
class BadValue : public std::invalid_argument {
 public:
  BadValue(Fault fault, Operand operand, Index row, Index column);

  Fault fault;
  Operand operand;
  Index row;
  Index column;
};

/// More columns than `max_features`, or than this machine has memory for. Thrown before anything
/// is allocated; the message gives the size needed.
class TooManyFeatures : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

}  // namespace gramian
