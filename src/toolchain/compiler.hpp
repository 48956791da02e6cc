// Compiles source with the compiler of the target's dialect. No compiler needs a GPU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/target.hpp"
#include "support/shared_library.hpp"

namespace weft::detail {

/// Uses the disk cache if it can. Throws Unsupported on a miss if there is no compiler.
std::string binary_for(const std::string& source, const Target& target);

class Compiler {
 public:
  struct Output {
    std::optional<std::string> binary;
    std::string log;
  };

  virtual ~Compiler() = default;
  virtual const LibraryStatus& status() const = 0;
  virtual Output compile(const std::string& source, const Target& target) const = 0;
};

/// Finds the compiler on first use. Throws Unsupported, listing what was tried.
const Compiler& compiler_for(Dialect dialect);

// The options that affect what a binary computes. They are part of its cache key.
std::vector<std::string> host_options(const Target& target);
std::vector<std::string> rtc_options(const Target& target);

const Compiler& host_compiler();
const Compiler& rtc_compiler(Dialect dialect);

}  // namespace weft::detail
