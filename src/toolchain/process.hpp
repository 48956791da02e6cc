// Runs a program with no shell, in a folder of its own.
#pragma once

#include <string>
#include <vector>

namespace weft::detail {

/// `TMPDIR` if it can be written, else `/tmp`.
std::string temporary_root();

/// A new private folder that is removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

struct Finished {
  bool failed;  ///< false also where the status is unknown, as when the caller ignores SIGCHLD
  std::string output;
};

/// Waits for the program, whose own temporary files go to `folder`. Throws Unsupported if it cannot
/// start.
Finished run_program(const std::vector<std::string>& command, const TemporaryFolder& folder);

}  // namespace weft::detail
