// Source to a binary, by the compiler of the target's dialect. None of them needs a GPU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/target.hpp"
#include "support/shared_library.hpp"

namespace weft::detail {

/// From the disk cache if it is there. Throws Unsupported if it is not and the compiler is missing.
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

/// Found on first use; throws Unsupported, saying what was tried.
const Compiler& compiler_for(Dialect dialect);

// The options that decide what a binary computes. They are part of its key.
std::vector<std::string> host_options(const Target& target);
std::vector<std::string> rtc_options(const Target& target);

const Compiler& host_compiler();
const Compiler& rtc_compiler(Dialect dialect);

}  // namespace weft::detail
