// Buffered output, with write-back that starts early.
#include "io/file_writer.hpp"

#include <fcntl.h>

namespace weft::detail {
namespace {

/// Small enough to stay in a core's cache, and large enough to make a system call's cost vanish.
constexpr std::size_t gathered_bytes = std::size_t{256} << 10;
constexpr std::int64_t write_back_bytes = std::int64_t{8} << 20;

}  // namespace

void FileWriter::write(std::span<const std::byte> bytes) {
  const std::string_view characters(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (gathered_.size() + bytes.size() > gathered_bytes) put_gathered();
  if (bytes.size() > gathered_bytes) put(characters);
  else gathered_ += characters;
}

void FileWriter::seek(std::int64_t position) {
  put_gathered();
  replacement_.file().seek(position);
  start_ = position;
}

void FileWriter::publish() {
  seek(size());
  replacement_.publish();
}

void FileWriter::put_gathered() {
  put(gathered_);
  gathered_.clear();
}

void FileWriter::put(std::string_view bytes) {
  File& file = replacement_.file();
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, write_back_bytes);
    file.write(part);
    bytes.remove_prefix(part.size());
    start_ += std::ssize(part);
    size_ = std::max(size_, start_);
    if (size_ - queued_ < write_back_bytes) continue;
    // This is only a hint. `publish` reports any failure of the disk.
    sync_file_range(file.descriptor(), queued_, write_back_bytes, SYNC_FILE_RANGE_WRITE);
    queued_ += write_back_bytes;
  }
}

}  // namespace weft::detail
