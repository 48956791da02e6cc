// Runs a program without a shell, and gives it a private temporary folder.
#pragma once

#include <string>
#include <vector>

#include "support/noncopyable.hpp"

namespace weft::detail {

/// `TMPDIR` if it can be written, else `/tmp`.
std::string temporary_root();

/// A new private folder that is removed with its contents.
class TemporaryFolder : NonCopyable {
 public:
  TemporaryFolder();
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

struct Finished {
  bool failed;  ///< also false if the status is unknown, as when SIGCHLD is ignored
  std::string output;
};

/// Runs the program with `folder` as its TMPDIR, and waits. Throws Unsupported if it cannot start.
Finished run_program(const std::vector<std::string>& command, const TemporaryFolder& folder);

}  // namespace weft::detail
