// Everything that an implicit method needs: iterative and direct solvers, sparse matrices, and
// transforms.
#pragma once

#include "weft/fft.hpp"
#include "weft/krylov.hpp"
#include "weft/linalg.hpp"
#include "weft/lobpcg.hpp"
#include "weft/multigrid.hpp"
#include "weft/sparse.hpp"
