// Writes a large file quickly, as a durable replacement.
#pragma once

#include <algorithm>
#include <future>
#include <span>

#include "support/file.hpp"

namespace weft::detail {

/// Gathers bytes in one buffer while another thread writes the one before. It also keeps the disk
/// busy, so that `publish` has little left to wait for. A failure may come from a later call.
class FileWriter {
 public:
  explicit FileWriter(const std::string& path) : replacement_(path) {}

  void write(std::span<const std::byte> bytes);
  std::int64_t position() const { return start_ + std::ssize(gathered_); }
  std::int64_t size() const { return std::max(size_, position()); }
  void seek(std::int64_t position);
  void publish();

 private:
  /// Waits for the last write, and moves the gathered bytes to `outgoing_`.
  void swap_buffers();
  void write_behind();

  Replacement replacement_;
  std::string gathered_;
  std::string outgoing_;
  /// Where the gathered bytes belong.
  std::int64_t start_ = 0;
  std::int64_t size_ = 0;
  /// The disk has been asked to write the file up to here.
  std::int64_t queued_ = 0;
  /// The last member, so that its destructor waits while the others still exist.
  std::future<void> writing_;
};

}  // namespace weft::detail
