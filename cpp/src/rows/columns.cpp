#include "gramian/columns.hpp"

#include <stdexcept>
#include <string>
#include <utility>

namespace gramian {
namespace {

struct Shape {
  Index rows;
  Index cols;
};

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

Shape shape_of(const View& part) {
  require(part.rows >= 0 && part.cols >= 0, "a view cannot have a negative size");
  require(part.data != nullptr || part.rows == 0 || part.cols == 0, "a view's data is null");
  return {part.rows, part.cols};
}

Shape shape_of(const Indicator& part) {
  require(shape_of(part.codes).cols == 1, "an indicator's codes must be one column");
  require(
      !part.values || (shape_of(*part.values).cols == 1 && part.values->rows == part.codes.rows),
      "an indicator's values must be one column as long as its codes");
  require(part.cols >= 0, "an indicator cannot have a negative number of columns");
  for (const Index column : part.lookup) {
    require(column >= -1 && column < part.cols,
            "an indicator's lookup names a column that it lacks");
  }
  return {part.codes.rows, part.cols};
}

Shape shape_of(const Sparse& part) {
  for (const View* array : {&part.offsets, &part.indices, &part.values}) {
    require(shape_of(*array).cols == 1, "a sparse matrix's arrays must be one column each");
  }
  require(part.offsets.rows > 0, "a sparse matrix needs one more offset than rows");
  require(part.indices.rows == part.values.rows, "a sparse matrix needs one index for each value");
  require(part.cols >= 0, "a sparse matrix cannot have a negative number of columns");
  return {part.by_columns.store ? part.by_columns.rows : part.offsets.rows - 1, part.cols};
}

}  // namespace

Columns::Columns(Index rows) : rows_(rows) { require(rows >= 0, "rows must not be negative"); }
Columns::Columns(const View& part) : rows_(shape_of(part).rows) { append(part); }
Columns::Columns(const Indicator& part) : rows_(shape_of(part).rows) { append(part); }
Columns::Columns(const Sparse& part) : rows_(shape_of(part).rows) { append(part); }

Columns& Columns::append(Part part) {
  const Shape shape = std::visit([](const auto& kind) { return shape_of(kind); }, part);
  if (shape.rows != rows_) {
    throw std::invalid_argument("a part has " + std::to_string(shape.rows) +
                                " rows, but the columns before it have " + std::to_string(rows_));
  }
  parts_.push_back(std::move(part));
  cols_ += shape.cols;
  return *this;
}

}  // namespace gramian
