// Files: whole reads and writes that report their cause of failure, and atomic replacement.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::detail {

/// Owns a descriptor. Every failure is an IoError that names the path.
class File {
 public:
  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// Refuses what is no regular file.
  static File open_to_read(const std::string& path);

  int descriptor() const { return descriptor_; }
  std::int64_t size() const;
  void read(void* bytes, std::size_t count);
  std::string read(std::size_t count);
  void write(std::string_view bytes);
  /// Waits until what was written is on the disk.
  void flush();

 private:
  int descriptor_;
  std::string path_;
};

std::string read_file(const std::string& path);

/// How the name of a `Replacement` begins until it is published.
inline constexpr std::string_view unpublished_prefix = ".weft-";

/// A file that takes the place of `path` whole at `publish`, or leaves no trace. A path that
/// names a descriptor, as `/dev/fd/3` does, is written in place.
class Replacement {
 public:
  explicit Replacement(const std::string& path);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  File& file() { return file_; }
  void publish();

 private:
  std::string target_;
  std::string temporary_;
  File file_;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace weft::detail
