// Runs a program with no shell.
#include "toolchain/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>

#include "support/file.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> child_environment(const TemporaryFolder& folder) {
  std::vector<std::string> variables{"TMPDIR=" + folder.path(), "LC_ALL=C"};
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    const std::string_view entry = *variable;
    if (!entry.starts_with("TMPDIR=") && !entry.starts_with("LC_ALL="))
      variables.emplace_back(entry);
  }
  return variables;
}

}  // namespace

std::string temporary_root() {
  const std::string root = setting("TMPDIR").value_or("");
  std::error_code ignored;
  const bool usable = root.starts_with('/') && std::filesystem::is_directory(root, ignored) &&
                      access(root.c_str(), W_OK | X_OK) == 0;
  return usable ? root : "/tmp";
}

TemporaryFolder::TemporaryFolder() : path_(temporary_root() + "/weft-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) {
    throw IoError(text("cannot make a folder in \"{}\": {}.", temporary_root(), error_text(errno)));
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Finished run_program(const std::vector<std::string>& command, const TemporaryFolder& folder) {
  std::vector<std::string> words = command;
  std::vector<std::string> variables = child_environment(folder);
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(variables);
  const std::string log = folder.path() + "/output";

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(),
                                 environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Unsupported(text("cannot run \"{}\" ({})", command[0], error_text(error)));

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {status != 0, read_file(log)};
}

}  // namespace weft::detail
