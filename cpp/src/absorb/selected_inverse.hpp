// The inverse of a sparse positive definite matrix, in just the entries that its factor L D L' has.
// By Takahashi's equations those follow from each other, from the last column back:
//
//   Z(i, j) = [i = j] / D(j) - the sum over k > j of Z(i, k) L(k, j).
//
// The columns that fill in most are kept for last, and factored as one dense matrix.
#pragma once

#include "absorb/laplacian.hpp"
#include "linalg/matrix.hpp"

namespace gramian::detail {

class SelectedInverse {
 public:
  /// Orders the `kept` rows and columns of a symmetric matrix, and finds the factor's entries.
  SelectedInverse(SparseRows matrix, const std::vector<bool>& kept);

  [[nodiscard]] Index dense_size() const { return size_ - sparse_size_; }

  /// False if the matrix is so near to singular that the inverse would lose half its digits.
  bool compute(const Execution& execution);

  /// An entry that the matrix has too; 0 for a node that is not kept.
  [[nodiscard]] double operator()(Node a, Node b) const {
    const auto [j, i] = std::minmax(places_[a], places_[b]);
    return j < 0 ? 0 : at(i, j) * scales_[a] * scales_[b];
  }

 private:
  /// Of the lower triangle.
  [[nodiscard]] double& at(Node i, Node j) const;
  template <class Action>
  void for_pairs(Node j, Action action);

  SparseRows matrix_;
  std::vector<Node> places_;    ///< Each node's column, or -1.
  std::vector<double> scales_;  ///< They give the matrix a unit diagonal.
  Index size_ = 0;
  Index sparse_size_ = 0;
  /// The sparse columns, each from its diagonal down. These and `dense_` hold the matrix, then its
  /// factor, and then its inverse.
  mutable SparseRows sparse_;
  Matrix dense_;
};

}  // namespace gramian::detail
