// Writes a .npz archive. libzip pulls each member from one callback and pushes the archive's bytes
// to another, so it never touches the file system itself.
#include <zip.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <exception>

#include "io/file_writer.hpp"
#include "io/npz.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// The state behind a libzip callback. An exception cannot pass through C, so it is kept for later.
class ZipSource : NonCopyable {
 public:
  explicit ZipSource(std::exception_ptr& failure) : failure_(failure) {}
  virtual ~ZipSource() = default;

  zip_source_t* create() {
    zip_source_t* source = zip_source_function_create(call, this, nullptr);
    if (source == nullptr) throw std::bad_alloc();
    return source;
  }

 private:
  virtual zip_int64_t answer(zip_source_cmd_t command, std::span<std::byte> data) = 0;

  static zip_int64_t call(void* state, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& self = *static_cast<ZipSource*>(state);
    if (command == ZIP_SOURCE_ERROR) {
      const zip_error_t error{ZIP_ER_WRITE, 0, nullptr};
      return zip_error_to_data(&error, data, size);
    }
    try {
      return self.answer(command, {static_cast<std::byte*>(data), size});
    } catch (...) {
      if (!self.failure_) self.failure_ = std::current_exception();
      return -1;
    }
  }

  std::exception_ptr& failure_;
};

class MemberSource final : public ZipSource {
 public:
  MemberSource(const Entry& entry, std::exception_ptr& failure)
      : ZipSource(failure), output_(entry) {}

 private:
  zip_int64_t answer(zip_source_cmd_t command, std::span<std::byte> data) override {
    if (command == ZIP_SOURCE_SUPPORTS) return ZIP_SOURCE_SUPPORTS_READABLE;
    if (command == ZIP_SOURCE_STAT) {
      auto& status = *reinterpret_cast<zip_stat_t*>(data.data());
      status.size = output_.size();
      status.valid |= ZIP_STAT_SIZE;
      return sizeof status;
    }
    if (command != ZIP_SOURCE_READ) return 0;
    if (unread_.empty()) unread_ = output_.next();
    const std::size_t count = std::min(data.size(), unread_.size());
    std::copy_n(unread_.begin(), count, data.begin());
    unread_ = unread_.subspan(count);
    return static_cast<zip_int64_t>(count);
  }

  NpyOutput output_;
  std::span<const std::byte> unread_;
};

/// To libzip this is an empty file that it overwrites. Only `save_npz` publishes the result.
class ArchiveSink final : public ZipSource {
 public:
  ArchiveSink(FileWriter& writer, std::exception_ptr& failure)
      : ZipSource(failure), writer_(writer) {}

 private:
  zip_int64_t answer(zip_source_cmd_t command, std::span<std::byte> data) override {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_TELL_WRITE: return writer_.position();
      case ZIP_SOURCE_WRITE: writer_.write(data); return std::ssize(data);
      case ZIP_SOURCE_SEEK_WRITE: {
        const zip_int64_t position = zip_source_seek_compute_offset(
            writer_.position(), writer_.size(), data.data(), data.size(), nullptr);
        if (position < 0) return -1;
        writer_.seek(position);
        return 0;
      }
      default: return 0;
    }
  }

  FileWriter& writer_;
};

void add_member(zip_t* archive, const std::string& path, const Entry& entry, ZipSource& contents) {
  const auto refuse = [&](const char* cause) {
    throw IoError(text("cannot save {} in \"{}\": {}.", excerpt(entry.name), path, cause));
  };
  const char* const bad_name =
      "a name in an archive must be UTF-8 with no control characters, and under 64 KiB";
  const std::string name = entry.name + std::string(member_suffix);
  if (name.size() > UINT16_MAX || name.find('\0') != std::string::npos) refuse(bad_name);
  zip_source_t* source = contents.create();
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) {
    zip_source_free(source);
    const int code = zip_error_code_zip(zip_get_error(archive));
    if (code == ZIP_ER_EXISTS) refuse("two entries have this name");
    refuse(code == ZIP_ER_INVAL ? bad_name : zip_strerror(archive));
  }
  // A fixed date makes equal entries give equal bytes. Every time zone had a noon on that day.
  constexpr zip_uint16_t noon = 12 << 11, first_of_january_1980 = 1 << 5 | 1;
  constexpr zip_uint32_t regular_file_mode = 0100644U << 16;
  if (zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0 ||
      zip_file_set_dostime(archive, index, noon, first_of_january_1980, 0) != 0 ||
      zip_file_set_external_attributes(archive, index, 0, ZIP_OPSYS_UNIX, regular_file_mode) != 0)
    refuse(zip_strerror(archive));
}

}  // namespace

void save_npz(const std::string& path, const std::vector<Entry>& entries) {
  const std::string comment = text("{}{}", format_comment, format_version);
  FileWriter writer(path);
  std::exception_ptr failure;
  ArchiveSink sink(writer, failure);
  std::deque<MemberSource> members;
  zip_source_t* source = sink.create();
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open_from_source(source, ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) {
    zip_source_free(source);
    throw std::bad_alloc();
  }
  for (const Entry& entry : entries)
    add_member(archive.get(), path, entry, members.emplace_back(entry, failure));
  const bool is_closed =
      zip_set_archive_comment(archive.get(), comment.data(), comment.size()) == 0 &&
      zip_close(archive.get()) == 0;
  if (is_closed) std::ignore = archive.release();  // closing has freed it
  if (failure) std::rethrow_exception(failure);
  if (!is_closed)
    throw IoError(text("cannot write \"{}\": {}.", path, zip_strerror(archive.get())));
  writer.publish();
}

}  // namespace weft::detail
