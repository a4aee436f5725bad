#include "gramian/errors.hpp"

#include <string>

namespace gramian {
namespace {

std::string describe(Fault fault, Operand operand, Index row, Index column) {
  if (operand == Operand::clusters) {
    return "row " + std::to_string(row) + " is a part of the fit, but has no cluster";
  }
  const std::string name = operand == Operand::x ? "x" : operand == Operand::y ? "y" : "weights";
  const std::string whole = "column " + std::to_string(column) + " of " + name;
  const std::string cell = name + "(" + std::to_string(row) + ", " + std::to_string(column) + ")";
  switch (fault) {
    case Fault::missing:
      return cell + " is missing; pass Missing::drop to skip such rows";
    case Fault::infinite:
      return cell + " is infinite";
    case Fault::negative:
      return cell + " is negative";
    case Fault::too_large:
      return whole + " is so large that its squares overflow; rescale it";
    case Fault::too_small:
      break;
  }
  return whole + " is so small that its squares underflow; rescale it";
}

}  // namespace

BadValue::BadValue(Fault fault, Operand operand, Index row, Index column)
    : std::invalid_argument(describe(fault, operand, row, column)),
      fault(fault),
      operand(operand),
      row(row),
      column(column) {}

}  // namespace gramian
