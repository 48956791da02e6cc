// Finds this process's control groups, and reads their limits.
#include "support/cgroup.hpp"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <optional>

#include "support/fork.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using CgroupFolders = std::vector<std::filesystem::path>;

bool lists(std::string_view with_commas, const std::string& word) {
  return std::ranges::count(split(with_commas, ','), word) > 0;
}

/// The process's path in a controller's v1 hierarchy, or in the v2 hierarchy if the name is empty.
std::optional<std::string> own_cgroup(const std::string& controller) {
  std::ifstream file("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (controller.empty() ? controllers.empty() : lists(controllers, controller)) return path;
  }
  return std::nullopt;
}

/// The folders of the process's group and of those of its ancestors that are mounted.
CgroupFolders cgroup_folders(const std::string& controller) {
  CgroupFolders folders;
  std::ifstream file("/proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    // ID PARENT DEVICE ROOT MOUNT-POINT OPTIONS [TAG...] - TYPE SOURCE SUPER-OPTIONS
    const std::vector<std::string> fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 3) continue;
    const bool is_v1 = dash[1] == "cgroup" && lists(fields.back(), controller);
    if (!is_v1 && dash[1] != "cgroup2") continue;
    const std::optional<std::string> own = own_cgroup(is_v1 ? controller : "");
    if (!own) continue;
    const auto unescaped = [](const std::string& field) {
      return replace_all(replace_all(field, "\\040", " "), "\\134", "\\");
    };
    // A container mounts only its own part of the hierarchy.
    const auto below = std::filesystem::path(*own).lexically_relative(unescaped(fields[3]));
    if (below.empty() || *below.begin() == "..") continue;
    folders.emplace_back(unescaped(fields[4]));
    for (const std::filesystem::path& name : below) {
      if (name != ".") folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

const CgroupFolders& memory_cgroups() {
  return immortal([] { return new CgroupFolders(cgroup_folders("memory")); });
}

/// The number at `position` in a file, or nothing for "no limit", which is written `max` or -1.
std::optional<std::uint64_t> cgroup_number(const std::filesystem::path& path, int position = 0) {
  std::ifstream file(path);
  std::int64_t number = -1;
  for (int i = 0; i <= position; ++i) file >> number;
  return file && number >= 0 ? std::optional<std::uint64_t>(number) : std::nullopt;
}

std::optional<std::uint64_t> memory_statistic(const std::filesystem::path& folder,
                                              std::string_view name) {
  std::ifstream file(folder / "memory.stat");
  std::string key;
  for (std::uint64_t value = 0; file >> key >> value;) {
    if (key == name) return value;
  }
  return std::nullopt;
}

std::uint64_t memory_limit_in(const std::filesystem::path& folder) {
  // The hierarchical limit covers ancestor groups that a container cannot see.
  return std::min({cgroup_number(folder / "memory.max").value_or(UINT64_MAX),
                   cgroup_number(folder / "memory.limit_in_bytes").value_or(UINT64_MAX),
                   memory_statistic(folder, "hierarchical_memory_limit").value_or(UINT64_MAX)});
}

std::uint64_t memory_used_in(const std::filesystem::path& folder) {
  const std::optional<std::uint64_t> v1 = cgroup_number(folder / "memory.usage_in_bytes");
  std::uint64_t used = v1 ? *v1 : cgroup_number(folder / "memory.current").value_or(0);
  for (const char* list : {"active_file", "inactive_file"})
    used -= std::min(used,
                     memory_statistic(folder, text("{}{}", v1 ? "total_" : "", list)).value_or(0));
  return used;
}

}  // namespace

std::uint64_t cgroup_memory_limit() {
  std::uint64_t limit = UINT64_MAX;
  for (const auto& folder : memory_cgroups()) limit = std::min(limit, memory_limit_in(folder));
  return limit;
}

std::uint64_t cgroup_free_memory() {
  std::uint64_t room = UINT64_MAX;
  for (const auto& folder : memory_cgroups()) {
    const std::uint64_t limit = memory_limit_in(folder);
    room = std::min(room, limit - std::min(limit, memory_used_in(folder)));
  }
  return room;
}

int cgroup_cpu_limit() {
  std::uint64_t limit = INT_MAX;
  const auto apply = [&](std::optional<std::uint64_t> quota, std::optional<std::uint64_t> period) {
    if (quota > 0U && period > 0U) limit = std::min(limit, (*quota + *period - 1) / *period);
  };
  for (const auto& folder : cgroup_folders("cpu")) {
    apply(cgroup_number(folder / "cpu.max"), cgroup_number(folder / "cpu.max", 1));
    apply(cgroup_number(folder / "cpu.cfs_quota_us"), cgroup_number(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(limit);
}

}  // namespace weft::detail
