// Vendor libraries, loaded at run time.
#include "base/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::detail {
namespace {

/// The empty folder stands for the loader's own search.
std::vector<std::string> search_folders(Vendor vendor) {
  std::vector<std::string> folders = split(setting(Knob::library_path).value_or(""), ':');
  folders.emplace_back();
  if (vendor == Vendor::nvidia) {
    if (const auto root = setting("CUDA_HOME")) folders.push_back(*root + "/lib64");
    folders.emplace_back("/usr/local/cuda/lib64");
  } else if (vendor == Vendor::amd) {
    if (const auto root = setting("ROCM_PATH")) folders.push_back(*root + "/lib");
    folders.emplace_back("/opt/rocm/lib");
  }
  return folders;
}

}  // namespace

SharedLibrary::SharedLibrary(Vendor vendor, const std::vector<std::string>& names) {
  std::vector<std::string> searched;
  std::vector<std::string> broken;
  for (const std::string& folder : search_folders(vendor)) {
    searched.push_back(folder.empty() ? "the loader's path" : folder);
    for (const std::string& name : names) {
      const std::string candidate = folder.empty() ? name : text("{}/{}", folder, name);
      handle_ = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) {
        const link_map* map = nullptr;
        path_ = dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : candidate;
        return;
      }
      const std::string reason = dlerror();
      if (!reason.starts_with(candidate + ": cannot open shared object file: No such")) {
        broken.push_back(text("{} ({})", candidate, reason));
      }
    }
  }
  if (!broken.empty()) throw Unsupported(text("cannot load {}", join(broken, ", or ")));
  throw Unsupported(text("not found: tried {} in {}", join(names, ", "), join(searched, ", ")));
}

std::string SharedLibrary::real_name() const {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(path_, ignored).filename();
}

void* SharedLibrary::find(const std::string& symbol) const {
  void* address = dlsym(handle_, symbol.c_str());
  if (address == nullptr) throw Unsupported(text("{} lacks the symbol {}", path_, symbol));
  return address;
}

}  // namespace weft::detail
