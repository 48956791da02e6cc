// File input and output with descriptive errors, and atomic replacement of a file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/noncopyable.hpp"

namespace weft::detail {

/// Owns a descriptor. Every failure is an IoError that names the path.
class File : NonCopyable {
 public:
  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  ~File();

  /// Throws unless the path names a regular file.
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

/// The prefix of a `Replacement`'s temporary name.
inline constexpr std::string_view unpublished_prefix = ".weft-";

/// Writes a temporary file, which `publish` renames to `path`; if it is never published it is
/// removed. A path that names a descriptor, such as `/dev/fd/3`, is written in place.
class Replacement : NonCopyable {
 public:
  explicit Replacement(const std::string& path);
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
