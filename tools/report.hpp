// The file of `weft check --report`.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace weft::check {

/// Each part reaches the file at once, so that it is of use however the check ends.
class Report {
 public:
  /// Begins with the system and the settings. Throws IoError if the file cannot be written.
  explicit Report(const std::string& path);
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;
  ~Report();

  void begin_section(std::string_view title);
  void write(std::string_view words);

  /// For the process that runs the rungs: has Weft save each kernel that it compiles from now on.
  void collect_kernels() const;
  /// Likewise: drops those of a rung that has passed, or sets aside those of one that has failed.
  void end_rung(bool has_passed) const;
  /// Adds the sources that were not dropped, and so also those of a rung that never ended.
  void add_kernels();

 private:
  void add_system();
  void add_environment();

  std::string path_;
  std::ofstream file_;
  std::filesystem::path kernels_;
};

}  // namespace weft::check
