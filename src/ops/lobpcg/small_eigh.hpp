// The Hermitian eigenproblems of a few rows that each iteration of `lobpcg` solves.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

struct Eigenpairs {
  Formula values;   ///< a vector, in ascending order
  Formula vectors;  ///< the columns of a matrix
};

/// Of one Hermitian matrix of doubles, whose largest elements are not far from 1. Unlike `eigh`, it
/// can be exported, and on a GPU it calls no library, which would make the host wait. It has no
/// derivative, and takes an element that is not finite as 0.
Eigenpairs small_eigh(const Formula& matrix);

}  // namespace weft::detail
