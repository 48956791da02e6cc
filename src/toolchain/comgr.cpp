// Asks comgr which architectures it compiles for. Each of its functions returns 0 for success.
#include "toolchain/comgr.hpp"

#include <algorithm>
#include <cstdint>
#include <filesystem>

#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Comgr calls an architecture an ISA, and puts this before its name.
constexpr std::string_view isa_prefix = "amdgcn-amd-amdhsa--";

struct IsaMetadata {
  std::uint64_t handle;
};

std::filesystem::path real_folder(const SharedLibrary& library) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(library.path(), ignored).parent_path();
}

}  // namespace

std::optional<Comgr> Comgr::loaded_by(const SharedLibrary& hiprtc) {
  std::vector<SharedLibrary> all = SharedLibrary::loaded("libamd_comgr");
  std::erase_if(all, [](const SharedLibrary& one) { return !one.has("amd_comgr_get_isa_count"); });
  if (all.empty()) return std::nullopt;
  // Another package may have loaded a second comgr, so prefer the one in hipRTC's folder.
  const auto beside = std::ranges::find(all, real_folder(hiprtc), real_folder);
  return Comgr(beside != all.end() ? *beside : all.front());
}

std::string Comgr::version() const {
  std::error_code ignored;
  return text("{} of {} bytes", library_.real_name(),
              std::filesystem::file_size(library_.path(), ignored));
}

bool Comgr::knows(const std::string& architecture) const {
  int (*look_up)(const char*, IsaMetadata*) = nullptr;
  int (*destroy)(IsaMetadata) = nullptr;
  library_.bind(look_up, "amd_comgr_get_isa_metadata");
  library_.bind(destroy, "amd_comgr_destroy_metadata");
  IsaMetadata metadata{};
  if (look_up(text("{}{}", isa_prefix, architecture).c_str(), &metadata) != 0) return false;
  destroy(metadata);
  return true;
}

std::vector<std::string> Comgr::architectures() const {
  int (*count_isas)(std::size_t*) = nullptr;
  int (*name_isa)(std::size_t, const char**) = nullptr;
  library_.bind(count_isas, "amd_comgr_get_isa_count");
  library_.bind(name_isa, "amd_comgr_get_isa_name");
  std::size_t count = 0;
  count_isas(&count);
  std::vector<std::string> names;
  for (std::size_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    if (name_isa(i, &name) == 0) names.push_back(replace_all(name, isa_prefix, ""));
  }
  return names;
}

}  // namespace weft::detail
