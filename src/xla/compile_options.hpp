// The options that XLA is given with a module.
#pragma once

#include <string>

namespace weft::detail::xla {

/// A serialised CompileOptionsProto.
std::string compile_options(const std::string& platform, int partitions);

}  // namespace weft::detail::xla
