// Recognises the names of GPU architectures.
#include "support/backends.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace weft::detail {
namespace {

bool made_of(std::string_view word, std::string_view letters, std::size_t shortest,
             std::size_t longest) {
  return word.size() >= shortest && word.size() <= longest &&
         word.find_first_not_of(letters) == std::string_view::npos;
}

/// Accepts a processor such as `gfx90a`, or a family such as `gfx11-generic` or `gfx9-4-generic`.
/// Processors before gfx8 are refused, because they have no shuffle instruction.
bool is_amd_processor(std::string_view name) {
  if (!name.starts_with("gfx") || name.find_first_of("891", 3) != 3) return false;
  name.remove_prefix(3);
  if (!name.ends_with("-generic")) return made_of(name, "0123456789abcdef", 3, 4);
  return made_of(name.substr(0, name.rfind('-')), "0123456789-", 1, 4);
}

/// Accepts a processor followed by at most one setting of each feature, as in `gfx942:xnack-`.
bool is_amd_architecture(std::string_view architecture) {
  const std::vector<std::string> parts = split(architecture, ':');
  const auto settings_of = [&](const std::string& feature) {
    return std::ranges::count(parts, feature + "+") + std::ranges::count(parts, feature + "-");
  };
  const auto xnack = settings_of("xnack"), sramecc = settings_of("sramecc");
  return xnack <= 1 && sramecc <= 1 && std::ssize(parts) == 1 + xnack + sramecc &&
         is_amd_processor(parts[0]) && join(parts, ":") == architecture;
}

}  // namespace

Backend backend_of_architecture(std::string_view architecture) {
  if (architecture.starts_with("sm_") && made_of(architecture.substr(3), "0123456789", 2, 3))
    return Backend::cuda;
  if (is_amd_architecture(architecture)) return Backend::hip;
  throw Unsupported(
      text("{} is no GPU architecture; examples are sm_90 and gfx942.", excerpt(architecture)));
}

}  // namespace weft::detail
