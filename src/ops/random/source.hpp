// Draws on the tape of the kernel that is being recorded. `source` is a variable that holds the
// item's key and counter.
#pragma once

#include "graph/term.hpp"
#include "weft/detail/recording.hpp"

namespace weft::detail {

/// Records the formula now, so that its uses share one value.
Term on_tape(const Term& value);
/// The item's next block. `count` is for `below`.
Formula next_block(Symbol source, ir::Distribution distribution, const Formula& count = nullptr);

// These take as many blocks as they need. The parameter is on the tape, and has been checked.
/// Of scale 1, in the type of `a`.
Formula sample_gamma(Symbol source, const Term& a);
/// An i64, for a double `rate`.
Formula sample_poisson(Symbol source, const Term& rate);

}  // namespace weft::detail
