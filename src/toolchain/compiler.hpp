// Compiles source with the compiler of the target's dialect. No compiler needs a GPU.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/ir.hpp"
#include "core/target.hpp"
#include "support/shared_library.hpp"

namespace weft::detail {

/// Uses the disk cache if it can. Throws Unsupported on a miss if there is no compiler.
std::string binary_for(const std::string& source, const Target& target);

struct CompilerInput {
  ir::Kernel kernel;
  std::string text;  ///< for the kernel alone; it is the key in the disk cache
};

struct Binary {
  std::shared_ptr<const std::string> image;
  std::string entry;        ///< the kernel's symbol
  std::string bundle = {};  ///< identifies the image, if that holds other kernels too
};

/// The kernel of this source and name from the disk cache. Any compiler's will do if there is none.
std::optional<Binary> cached_binary(const std::string& source, const std::string& name,
                                    const Target& target);
/// Throws Unsupported, saying that the cache lacks a kernel, if there is no compiler.
void require_compiler(const Target& target);
/// Whether one source may hold several kernels. That has never been tried on an AMD GPU.
inline bool takes_bundles(const Target& target) { return target.dialect != Dialect::hip; }
/// Compiles the kernels in one call, and writes them to the disk cache.
std::vector<Binary> compile_kernels(std::span<const CompilerInput* const> sources,
                                    const Target& target);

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
