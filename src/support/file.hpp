// File input and output with descriptive errors, and atomic replacement of a file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/claim.hpp"
#include "support/for_parts.hpp"
#include "support/noncopyable.hpp"

namespace weft::detail {

/// Owns a descriptor. Every failure is an IoError that names the path.
class WEFT_FOR_PARTS File : NonCopyable {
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
  /// Sets where the next read or write begins.
  void seek(std::int64_t position);
  /// Waits until what was written is on the disk.
  void flush();

 private:
  int descriptor_;
  std::string path_;
};

std::string read_file(const std::string& path);

enum class Durability : std::uint8_t {
  durable,  ///< survives a loss of power, and removes the temporary files of killed saves
  scratch,  ///< does neither, for files that can be made again
};

/// Writes a temporary file, which `publish` renames to `path`; if it is never published it is
/// removed. A path that names a descriptor, such as `/dev/fd/3`, is written in place.
class WEFT_FOR_PARTS Replacement : NonCopyable {
 public:
  explicit Replacement(const std::string& path, Durability durability = Durability::durable);
  ~Replacement();

  File& file() { return file_; }
  /// For a library that writes by name, instead of `file`. It must close the file before `publish`.
  const std::string& temporary_path();
  void publish();

 private:
  std::string path_;
  std::string target_;
  std::optional<Claim> claim_;
  std::string temporary_;
  File file_;
  bool is_written_by_name_ = false;
};

/// Replaces the file atomically, as a scratch file.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace weft::detail
