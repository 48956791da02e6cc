// The table of Weft's environment variables, and the checks of their values.
#include "support/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>

#include "support/backends.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

enum class Takes : std::uint8_t {
  device,
  number,
  provider,
  architectures,
  program,
  output_folder,
  output_file,
  cache_folder,    ///< not checked: an unusable cache only costs time
  search_folders,  ///< not checked: missing folders are skipped, as in PATH
};

struct SettingRule {
  Setting which;
  const char* name;
  Takes takes;
  int min = 0;
  int max = 0;
};

constexpr SettingRule setting_rules[setting_count] = {
    {Setting::device, "WEFT_DEVICE", Takes::device},
    {Setting::threads, "WEFT_THREADS", Takes::number, 1, 4096},
    {Setting::cache_dir, "WEFT_CACHE_DIR", Takes::cache_folder},
    {Setting::cc, "WEFT_CC", Takes::program},
    {Setting::interpret, "WEFT_INTERPRET", Takes::number, 0, 2},
    {Setting::defer_launches, "WEFT_DEFER_LAUNCHES", Takes::number, 0, 1},
    {Setting::library_path, "WEFT_LIBRARY_PATH", Takes::search_folders},
    {Setting::fft, "WEFT_FFT", Takes::provider},
    {Setting::matmul, "WEFT_MATMUL", Takes::provider},
    {Setting::conv, "WEFT_CONV", Takes::provider},
    {Setting::attention, "WEFT_ATTENTION", Takes::provider},
    {Setting::dump, "WEFT_DUMP", Takes::output_folder},
    {Setting::profile, "WEFT_PROFILE", Takes::output_file},
    {Setting::check_traces, "WEFT_CHECK_TRACES", Takes::number, 0, 1},
    {Setting::replay, "WEFT_REPLAY", Takes::number, 0, 2},
    {Setting::peer_copies, "WEFT_PEER_COPIES", Takes::number, 0, 1},
    {Setting::mpi_gpu_aware, "WEFT_MPI_GPU_AWARE", Takes::number, 0, 1},
    {Setting::cross_compile, "WEFT_CROSS_COMPILE", Takes::architectures},
};
static_assert(std::ranges::all_of(setting_rules, [](const SettingRule& rule) {
  return &rule == &setting_rules[static_cast<int>(rule.which)];
}));

const SettingRule& rule_for(Setting which) { return setting_rules[static_cast<int>(which)]; }

constexpr std::size_t max_shown_length = 200;

[[noreturn]] void refuse_value(Setting which, std::string_view value,
                               const std::string& cause = "") {
  throw Error(text("{} is {}; it takes {}.{}{}", name_of(which), excerpt(value, max_shown_length),
                   choices_of(which), cause.empty() ? "" : " But ", cause));
}

std::optional<int> whole_number_in(std::string_view value) {
  int number = 0;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), number);
  return error == std::errc{} && end == value.end() ? std::optional(number) : std::nullopt;
}

bool may_be_a_device(std::string_view name) {
  const std::optional<Device> named = spelled_device(name);
  if (!named) return name == "gpu";
  if (named->backend() == Backend::sim) return named->number() == 32 || named->number() == 64;
  return named->number() >= 0;
}

void check_architectures(Setting which, std::string_view value) {
  const std::vector<std::string> names = split(value, ',');
  if (names.empty()) refuse_value(which, value);
  try {
    for (const std::string& name : names) backend_of_architecture(name);
  } catch (const Unsupported& error) {
    refuse_value(which, value, error.what());
  }
}

/// Checks only the syntax of a value, with no access to files or devices. The Error names the
/// variable, the value and the choices.
void check_spelling(Setting which, std::string_view value) {
  const SettingRule& rule = rule_for(which);
  if (rule.takes == Takes::device && !may_be_a_device(value)) refuse_value(which, value);
  if (rule.takes == Takes::provider && value != "vendor" && value != "own")
    refuse_value(which, value);
  if (rule.takes == Takes::architectures) check_architectures(which, value);
  if (rule.takes != Takes::number) return;
  const std::optional<int> number = whole_number_in(value);
  if (!number || *number < rule.min || *number > rule.max) refuse_value(which, value);
}

/// Whether `posix_spawnp` would find the program.
bool is_program(const std::string& name) {
  const auto runs = [](const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return runs(name);
  const std::string path = ":" + setting("PATH").value_or("/bin:/usr/bin") + ":";
  return std::ranges::any_of(split(replace_all(path, "::", ":.:"), ':'),
                             [&](const std::string& folder) { return runs(folder + "/" + name); });
}

/// Whether the folder could be created, if need be, and written to. Nothing is created.
bool can_fill(const std::string& folder) {
  std::error_code failure;
  std::filesystem::path path = std::filesystem::absolute(folder, failure);
  while (path.has_relative_path() && std::filesystem::symlink_status(path, failure).type() ==
                                         std::filesystem::file_type::not_found)
    path = path.parent_path();
  return std::filesystem::is_directory(path, failure) && access(path.c_str(), W_OK | X_OK) == 0;
}

void check_setting(const SettingRule& rule) {
  const std::optional<std::string> value = setting(rule.which);
  if (!value) return;
  if (rule.takes == Takes::program && !is_program(*value))
    refuse_value(rule.which, *value, "there is no such program.");
  if (rule.takes == Takes::output_folder && !can_fill(*value)) refuse_value(rule.which, *value);
  if (rule.takes != Takes::output_file) return;
  try {
    const Replacement trial(replace_all(*value, "%p", std::to_string(getpid())),
                            Durability::scratch);
  } catch (const IoError& error) {
    refuse_value(rule.which, *value, text("Weft {}", error.what()));
  }
}

std::string describe_setting(std::string_view name, std::string_view value) {
  const auto* rule = std::ranges::find(setting_rules, name, &SettingRule::name);
  if (rule == std::end(setting_rules))
    return text("unknown: {} is none of Weft's settings", excerpt(name, max_shown_length));
  try {
    check_setting(*rule);
  } catch (const Error& error) {
    return text("bad: {}", error.what());
  }
  return text("{} is {}", name, excerpt(value, max_shown_length));
}

}  // namespace

const char* name_of(Setting which) { return rule_for(which).name; }

std::string choices_of(Setting which) {
  const SettingRule& rule = rule_for(which);
  switch (rule.takes) {
    case Takes::device: return "cpu, gpu, cuda:N, hip:N, sim:32 or sim:64";
    case Takes::provider: return "vendor or own";
    case Takes::architectures: return "GPU architectures with commas, such as sm_90,gfx942";
    case Takes::program: return "the name or path of a C compiler, with no arguments";
    case Takes::output_folder: return "a folder that can be made and written";
    case Takes::output_file: return "a file that can be written";
    case Takes::cache_folder: return "a folder";
    case Takes::search_folders: return "folders with colons";
    case Takes::number: break;
  }
  return rule.max == rule.min + 1 ? text("{} or {}", rule.min, rule.max)
                                  : text("a whole number from {} to {}", rule.min, rule.max);
}

std::optional<std::string> setting(const char* name) {
  const char* value = secure_getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::string> setting(Setting which) {
  std::optional<std::string> value = setting(name_of(which));
  if (value) check_spelling(which, *value);
  return value;
}

std::optional<int> integer_setting(Setting which) {
  const std::optional<std::string> value = setting(which);
  return value ? whole_number_in(*value) : std::nullopt;
}

void check_settings() {
  for (const SettingRule& rule : setting_rules) check_setting(rule);
}

std::vector<std::string> describe_settings() {
  std::vector<std::string> lines;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view whole = *entry;
    if (!whole.starts_with("WEFT_")) continue;
    const std::string name(whole.substr(0, whole.find('=')));
    if (const auto value = setting(name.c_str())) lines.push_back(describe_setting(name, *value));
  }
  std::ranges::sort(lines);
  return lines;
}

std::optional<Device> spelled_device(std::string_view name) {
  const int number = whole_number_in(name.substr(name.find(':') + 1)).value_or(0);
  for (int backend = 0; backend < backend_count; ++backend) {
    const Device named(static_cast<Backend>(backend), number);
    if (named.name() == name) return named;
  }
  return std::nullopt;
}

}  // namespace weft::detail
