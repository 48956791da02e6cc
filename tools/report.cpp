// What a report says besides the output of the stages.
#include "report.hpp"

#include <gnu/libc-version.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "frontend/devices/info.hpp"
#include "support/file.hpp"
#include "support/text.hpp"
#include "weft/core/error.hpp"

namespace weft::check {
namespace {

namespace fs = std::filesystem;

/// Exact names, not prefixes, because a variable such as `CUDA_LICENSE_KEY` must stay private.
constexpr std::string_view gpu_variables[] = {"AMD_DIRECT_DISPATCH",
                                              "AMD_LOG_LEVEL",
                                              "AMD_SERIALIZE_COPY",
                                              "AMD_SERIALIZE_KERNEL",
                                              "CUDA_DEVICE_ORDER",
                                              "CUDA_HOME",
                                              "CUDA_LAUNCH_BLOCKING",
                                              "CUDA_MODULE_LOADING",
                                              "CUDA_PATH",
                                              "CUDA_VISIBLE_DEVICES",
                                              "DEBUG_CLR_GRAPH_PACKET_CAPTURE",
                                              "GPU_DEVICE_ORDINAL",
                                              "GPU_MAX_HW_QUEUES",
                                              "HIP_FORCE_DEV_KERNARG",
                                              "HIP_HOST_COHERENT",
                                              "HIP_LAUNCH_BLOCKING",
                                              "HIP_PATH",
                                              "HIP_SKIP_ABORT_ON_GPU_ERROR",
                                              "HIP_VISIBLE_DEVICES",
                                              "HSA_ENABLE_SDMA",
                                              "HSA_FORCE_FINE_GRAIN_PCIE",
                                              "HSA_OVERRIDE_GFX_VERSION",
                                              "HSA_XNACK",
                                              "LD_LIBRARY_PATH",
                                              "LD_PRELOAD",
                                              "MPICH_GPU_SUPPORT_ENABLED",
                                              "ROCM_HOME",
                                              "ROCM_PATH",
                                              "ROCR_VISIBLE_DEVICES"};

/// The rest of the first line in the file that begins with `start`, or an empty string.
std::string line_of(const char* path, std::string_view start = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(start)) return line.substr(start.size());
  }
  return "";
}

std::set<fs::path> files_in(const fs::path& folder) {
  std::error_code none_yet;
  return {fs::directory_iterator(folder, none_yet), fs::directory_iterator()};
}

}  // namespace

Report::Report(const std::string& path) : path_(path), file_(path) {
  write("A report by weft check, of Weft " WEFT_VERSION "\n");
  add_system();
  add_environment();
  std::error_code no_temporary_folder;
  std::string folder = fs::temp_directory_path(no_temporary_folder) / "weft-check-XXXXXX";
  if (mkdtemp(folder.data()) != nullptr) kernels_ = folder;
}

Report::~Report() {
  std::error_code ignored;
  if (!kernels_.empty()) fs::remove_all(kernels_, ignored);
}

void Report::begin_section(std::string_view title) { write(detail::text("\n== {} ==\n", title)); }

void Report::write(std::string_view words) {
  if (file_ && file_ << words << std::flush) return;
  throw IoError(detail::text("cannot write the report {}: {}.", path_, std::strerror(errno)));
}

void Report::add_system() {
  begin_section("System");
  utsname system{};
  uname(&system);
  const std::pair<const char*, std::string> rows[] = {
      {"kernel", detail::text("{} {} {}", system.sysname, system.release, system.machine)},
      {"distribution", line_of("/etc/os-release", "PRETTY_NAME=")},
      {"glibc", gnu_get_libc_version()},
      {"amdgpu module", line_of("/sys/module/amdgpu/version")},
      {"nvidia module", line_of("/sys/module/nvidia/version")},
  };
  for (const auto& [label, value] : rows) {
    if (!value.empty()) write(detail::info_row(label, value));
  }
}

void Report::add_environment() {
  begin_section("Environment");
  std::set<std::string> lines;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    if (name.starts_with("WEFT_") || std::ranges::count(gpu_variables, name) > 0)
      lines.insert(*entry);
  }
  for (const std::string& line : lines) write(line + "\n");
}

void Report::collect_kernels() const {
  if (!kernels_.empty()) setenv("WEFT_DUMP", (kernels_ / "stage").c_str(), 1);
}

void Report::end_stage(bool has_passed) const {
  if (kernels_.empty()) return;
  std::error_code ignored;
  for (const fs::path& file : files_in(kernels_ / "stage")) {
    if (has_passed) fs::remove(file, ignored);
    else fs::rename(file, kernels_ / file.filename(), ignored);
  }
}

void Report::add_kernels() {
  if (kernels_.empty()) return;
  end_stage(false);
  for (const fs::path& file : files_in(kernels_)) {
    if (!fs::is_regular_file(file)) continue;
    if (file.extension() != ".bin") {
      begin_section("Kernel " + file.filename().string());
      write(detail::read_file(file));
    }
    fs::remove(file);
  }
}

}  // namespace weft::check
