// The profile of a whole process, which `WEFT_PROFILE` asks for.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "device/runtime/profiler.hpp"
#include "support/file.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

struct ProcessProfile {
  std::string path;
  pid_t process;
  std::shared_ptr<ProfileLog> log;
};

const ProcessProfile* process_profile = nullptr;

/// The rank from the environment that Open MPI, the MPICH family, Cray or Slurm sets.
std::optional<std::string> mpi_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK",
                           "PALS_RANKID", "SLURM_PROCID"}) {
    auto rank = setting(name);
    if (rank && rank->find_first_not_of("0123456789") == std::string::npos) return rank;
  }
  return std::nullopt;
}

/// The path is made absolute, as the program may change its working directory.
std::string own_path(const std::string& pattern) {
  std::filesystem::path path = replace_all(pattern, "%p", std::to_string(getpid()));
  if (const auto rank = mpi_rank(); rank && path.has_filename())
    path.replace_extension(".rank" + *rank + path.extension().string());
  std::error_code failure;
  const std::filesystem::path whole = std::filesystem::absolute(path, failure);
  return failure ? path : whole;
}

void write_profile() {
  if (getpid() != process_profile->process) return;
  try {
    stop_profile(*process_profile->log);
    const ProfileLog log = settled(*process_profile->log, true);
    std::fputs(log.table().c_str(), stderr);
    write_file(process_profile->path, log.trace_json());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "WEFT_PROFILE: %s\n", error.what());
  }
}

}  // namespace

void start_profile_by_setting() {
  if (process_profile != nullptr) return;
  const std::optional<std::string> pattern = setting(Setting::profile);
  if (!pattern) return;
  const std::string path = own_path(*pattern);
  try {
    const Replacement trial(path, Durability::scratch);
  } catch (const IoError& error) {
    throw IoError(text("WEFT_PROFILE: {}", error.what()));
  }
  process_profile = new ProcessProfile{path, getpid(), start_profile()};
  std::atexit(write_profile);
}

}  // namespace weft::detail
