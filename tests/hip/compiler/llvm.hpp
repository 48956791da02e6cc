// The two steps that the stand-in compiler leaves to LLVM. It calls the library that the real
// compiler uses, because starting `opt` and `llc` takes longer than their work on most kernels.
#pragma once

#include <string>

namespace stand_in {

/// Runs the passes of `-O3` for the module's own target, and gives its text.
std::string optimise(const std::string& bitcode);

/// An object file for this processor. Throws std::runtime_error if the text is not valid there.
std::string compile_for_host(const std::string& text);

}  // namespace stand_in
