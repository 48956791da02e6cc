// The file of `weft check --report`.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace weft::check {

/// Each part is written immediately, so that the file is useful even if the check crashes.
class Report {
 public:
  /// Begins with the system and the settings. Throws IoError if the file cannot be written.
  explicit Report(const std::string& path);
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;
  ~Report();

  void begin_section(std::string_view title);
  void write(std::string_view words);

  /// Call this in the process that runs the stages. Weft then saves each kernel that it compiles.
  void collect_kernels() const;
  /// Call this in the same process. It keeps the stage's kernels only if the stage failed.
  void end_stage(bool has_passed) const;
  /// Adds the kernel sources that were kept, including those of a stage that never finished.
  void add_kernels();

 private:
  void add_system();
  void add_environment();

  std::string path_;
  std::ofstream file_;
  std::filesystem::path kernels_;
};

}  // namespace weft::check
