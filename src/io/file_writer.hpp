// Writes a large file quickly, as a durable replacement.
#pragma once

#include <span>

#include "support/file.hpp"

namespace weft::detail {

/// Gathers small writes, and keeps the disk busy so that `publish` has little left to wait for.
class FileWriter {
 public:
  explicit FileWriter(const std::string& path) : replacement_(path) {}

  void write(std::span<const std::byte> bytes);
  std::int64_t position() const { return start_ + std::ssize(gathered_); }
  std::int64_t size() const { return std::max(size_, position()); }
  void seek(std::int64_t position);
  void publish();

 private:
  void put(std::string_view bytes);
  void put_gathered();

  Replacement replacement_;
  std::string gathered_;
  /// Where the gathered bytes belong.
  std::int64_t start_ = 0;
  std::int64_t size_ = 0;
  /// The disk has been asked to write the file up to here.
  std::int64_t queued_ = 0;
};

}  // namespace weft::detail
