// Chooses the major version of CUDA or ROCm.
#include "support/toolkit.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <span>

#include "support/fork.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

struct Toolkit {
  int major;
  std::array<const char*, 5> files;  ///< by `ToolkitPart`

  const char* file_of(ToolkitPart part) const { return files[static_cast<int>(part)]; }
};
using Toolkits = std::span<const Toolkit>;

// The newest comes first.
constexpr Toolkit cuda_toolkits[] = {
    {13,
     {"libcudart.so.13", "libnvrtc.so.13", "libcublas.so.13", "libcusolver.so.12",
      "libcufft.so.12"}},
    {12,
     {"libcudart.so.12", "libnvrtc.so.12", "libcublas.so.12", "libcusolver.so.11",
      "libcufft.so.11"}},
};
constexpr Toolkit rocm_toolkits[] = {
    {7,
     {"libamdhip64.so.7", "libhiprtc.so.7", "libhipblas.so.3", "libhipsolver.so.1",
      "libhipfft.so.0"}},
    {6,
     {"libamdhip64.so.6", "libhiprtc.so.6", "libhipblas.so.2", "libhipsolver.so.0",
      "libhipfft.so.0"}},
};

/// ROCm 5 is unsupported, as the layout of device properties changed in 6. It is detected only to
/// give a clear error.
constexpr Toolkit rocm_5 = {5, {"libamdhip64.so.5", "libhiprtc.so.5", "", "", ""}};

bool has_a_loaded_part(const Toolkit& toolkit) {
  // hipFFT has the same file name in every version, so it cannot identify one.
  return std::ranges::any_of(toolkit.files, [](std::string_view file) {
    return !file.starts_with("libhipfft") && SharedLibrary::is_loaded(std::string(file));
  });
}

/// The version among `choices` whose `part` the library search finds first.
const Toolkit* toolkit_with(Vendor vendor, ToolkitPart part, Toolkits choices) try {
  std::vector<std::string> names;
  for (const Toolkit& toolkit : choices) names.emplace_back(toolkit.file_of(part));
  const SharedLibrary library(vendor, names);
  return &choices[std::ranges::find(names, library.name()) - names.begin()];
} catch (const Unsupported&) {
  return nullptr;
}

/// NVRTC and HIP's runtime are indispensable, so they decide the version. The search follows the
/// order of `SharedLibrary`, except that any loaded library of a version selects that version.
const Toolkit* choose_toolkit(Vendor vendor, Toolkits all) {
  const ToolkitPart needed =
      vendor == Vendor::nvidia ? ToolkitPart::compiler : ToolkitPart::runtime;
  for (const std::string& folder : split(setting(Setting::library_path).value_or(""), ':')) {
    for (const Toolkit& toolkit : all) {
      std::error_code ignored;
      if (std::filesystem::exists(text("{}/{}", folder, toolkit.file_of(needed)), ignored))
        return &toolkit;
    }
  }
  for (const Toolkit& toolkit : all) {
    if (has_a_loaded_part(toolkit) && toolkit_with(vendor, needed, {&toolkit, 1})) return &toolkit;
  }
  if (const Toolkit* found = toolkit_with(vendor, needed, all)) return found;
  // Cached kernels run without a compiler, so fall back on the next most important library.
  return toolkit_with(vendor, vendor == Vendor::nvidia ? ToolkitPart::blas : ToolkitPart::compiler,
                      all);
}

template <Vendor vendor>
const Toolkit* chosen_toolkit(Toolkits all) {
  return immortal([&] { return new const Toolkit*(choose_toolkit(vendor, all)); });
}

}  // namespace

SharedLibrary toolkit_library(Vendor vendor, ToolkitPart part) {
  const Toolkits all = vendor == Vendor::nvidia ? cuda_toolkits : rocm_toolkits;
  const Toolkit* chosen = vendor == Vendor::nvidia ? chosen_toolkit<Vendor::nvidia>(all)
                                                   : chosen_toolkit<Vendor::amd>(all);
  try {
    if (chosen == nullptr) return {vendor, {all[0].file_of(part), all[1].file_of(part)}};
    return {vendor, {chosen->file_of(part)}};
  } catch (const Unsupported& error) {
    if (chosen != nullptr) {
      throw Unsupported(text("{} (this process uses {} {})", error.what(),
                             vendor == Vendor::nvidia ? "CUDA" : "ROCm", chosen->major));
    }
    if (vendor == Vendor::amd && toolkit_with(vendor, ToolkitPart::runtime, {&rocm_5, 1}))
      throw Unsupported(text("{} (ROCm 5 is there, but Weft needs 6.0 or later)", error.what()));
    throw;
  }
}

std::optional<int> cuda_major_version() {
  const Toolkit* chosen = chosen_toolkit<Vendor::nvidia>(cuda_toolkits);
  return chosen != nullptr ? std::optional(chosen->major) : std::nullopt;
}

}  // namespace weft::detail
