// The first byte picks a variable, and the rest is its value. That is taken exactly if the manual's
// choices, written here as patterns, allow it. No path in the input is ever opened.
#include <regex.h>

#include <climits>
#include <map>

#include "fuzzing.hpp"
#include "support/settings.hpp"

namespace fuzzing {
namespace {

std::string pattern_for(Setting which) {
  // Whether ROCm knows such a name is asked at the first kernel.
  const std::string processor = "gfx[189]([0-9a-f]{2,3}|[0-9-]{0,3}-generic)";
  const std::string features = "(:sramecc[+-](:xnack[+-])?|:xnack[+-](:sramecc[+-])?)?";
  const std::string architecture = "(sm_[0-9]{2,3}|" + processor + features + ")";
  switch (which) {
    case Setting::device: return "cpu|gpu|sim:32|sim:64|(cuda|hip):(0|[1-9][0-9]*)";
    case Setting::threads: return "0*([1-9][0-9]{0,2}|[1-3][0-9]{3}|40[0-8][0-9]|409[0-6])";
    case Setting::fft:
    case Setting::matmul:
    case Setting::conv:
    case Setting::attention: return "vendor|own";
    case Setting::check_traces:
    case Setting::defer_launches:
    case Setting::peer_copies:
    case Setting::mpi_gpu_aware: return "-0+|0*[01]";
    case Setting::interpret:
    case Setting::replay: return "-0+|0*[012]";
    case Setting::cross_compile: return text(",*{0}(,+{0})*,*", architecture);
    default: return ".*";
  }
}

bool is_allowed(Setting which, const std::string& value) {
  static auto& patterns = *new std::map<Setting, regex_t>;
  const auto [known, is_new] = patterns.try_emplace(which);
  const std::string whole = "^(" + pattern_for(which) + ")$";
  if (is_new) require(regcomp(&known->second, whole.c_str(), REG_EXTENDED | REG_NOSUB) == 0, whole);
  return regexec(&known->second, value.c_str(), 0, nullptr, 0) == 0 &&
         (which != Setting::device || std::atof(&value[value.find(':') + 1]) <= INT_MAX);
}

}  // namespace

void try_input(std::string_view input) {
  input = input.substr(0, input.find('\0', 1));
  if (input.size() < 2) return;
  const auto which = static_cast<Setting>((input[0] & 0xff) % setting_count);
  const std::string name = name_of(which), value(input.substr(1));
  std::string entry = name + "=" + value;
  putenv(entry.data());  // setenv would keep each value for ever
  try {
    require(setting(which) == value, "the value comes back");
    require(is_allowed(which, value), "a bad value is refused");
    if (const auto number = integer_setting(which))
      require(*number == std::atoi(value.c_str()), "a number has its value");
  } catch (const Error& error) {
    const std::string_view message = error.what();
    require(!is_allowed(which, value), "a good value is taken");
    require_readable(error);
    require(message.starts_with(name + " is \"") &&
                message.find(choices_of(which)) != std::string_view::npos,
            "the message names the variable and its choices");
  }
  unsetenv(name.c_str());
}

}  // namespace fuzzing
