// Buffered output, with write-back that starts early.
#include "io/file_writer.hpp"

#include <fcntl.h>

#include <utility>

#include "support/thread_pool.hpp"
#include "support/worker_setup.hpp"

namespace weft::detail {
namespace {

/// Two such buffers stay in the last cache, and starting a thread costs little beside writing one.
constexpr std::size_t gathered_bytes = std::size_t{4} << 20;

}  // namespace

void FileWriter::write(std::span<const std::byte> bytes) {
  if (bytes.size() >= gathered_bytes) {  // saves a copy, and leaves the thread only the write-back
    if (!gathered_.empty() || !outgoing_.empty()) seek(position());
    replacement_.file().write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    start_ += std::ssize(bytes);
    return write_behind();
  }
  while (!bytes.empty()) {
    const std::size_t count = std::min(bytes.size(), gathered_bytes - gathered_.size());
    gathered_.append(reinterpret_cast<const char*>(bytes.data()), count);
    bytes = bytes.subspan(count);
    if (gathered_.size() == gathered_bytes) write_behind();
  }
}

void FileWriter::seek(std::int64_t position) {
  swap_buffers();
  replacement_.file().write(outgoing_);
  replacement_.file().seek(position);
  start_ = position;
}

void FileWriter::publish() {
  seek(size());
  replacement_.publish();
}

void FileWriter::swap_buffers() {
  if (writing_.valid()) writing_.get();
  size_ = size();
  start_ = position();
  outgoing_.swap(gathered_);
  gathered_.clear();
}

void FileWriter::write_behind() {
  swap_buffers();
  // A page that is on its way to the disk should not be written again, so whole ones are queued.
  constexpr std::int64_t step = gathered_bytes;
  const std::int64_t end = size_ / step * step, begin = std::exchange(queued_, end);
  const auto task = [this, begin, end] {
    File& file = replacement_.file();
    file.write(outgoing_);
    // This is only a hint. `publish` reports any failure of the disk.
    if (end > begin) sync_file_range(file.descriptor(), begin, end - begin, SYNC_FILE_RANGE_WRITE);
  };
  if (thread_count() == 1) return task();
  const WorkerSetup inherited;
  // If no thread can be started, the task runs when it is waited for.
  writing_ = std::async(std::launch::async | std::launch::deferred, task);
}

}  // namespace weft::detail
