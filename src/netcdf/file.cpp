// The public functions, each of which holds the lock around netCDF-C.
#include <sys/file.h>

#include <cstdio>
#include <filesystem>

#include "frontend/arrays/statements.hpp"
#include "io/disk_space.hpp"
#include "netcdf/writer.hpp"
#include "support/text.hpp"

namespace weft {
namespace detail::netcdf {
namespace {

/// Takes the lock that HDF5 takes. A program that has the file open would go on using the old one
/// once it is replaced.
void lock_original(const File& original, const std::string& path) {
  if (flock(original.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw IoError(text("cannot write \"{}\": it is open elsewhere. Close it there first.", path));
}

/// Changes a small file in a copy, which is atomic, and a large one in place.
template <class Change>
void change_file(const std::string& path, const Change& change) {
  const LibraryLock lock;
  const auto finish = [&](Writer&& file) {
    change(file);
    file.close();
  };
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error || size == 0 || size > always_copied_bytes) return finish({path, Mode::append});
  File original = File::open_to_read(path);
  lock_original(original, path);
  finish({path, original});
}

}  // namespace
}  // namespace detail::netcdf

std::unique_ptr<detail::EntryReader> detail::open_netcdf(const std::string& path) {
  const netcdf::LibraryLock lock;
  auto reader = std::make_unique<netcdf::Reader>(path);
  reader->open(false);
  return reader;
}

void detail::netcdf::save(const std::string& path, const std::string& name, const Formula& values,
                          const weft::netcdf::Dimensions& dimensions,
                          const Attributes& attributes) {
  const LibraryLock lock;
  const auto finish = [&](Writer&& file) {
    file.write({name, values, dimensions, attributes, false});
    file.close();
  };
  std::error_code error;
  if (std::filesystem::file_size(path, error) == 0 || error) return finish({path, Mode::create});
  const bool keeps = Writer(path, Mode::read).has_more_than(name);
  File original = File::open_to_read(path);
  lock_original(original, path);
  if (keeps) finish({path, original});
  else finish({path, Mode::create});
}

void detail::netcdf::append(const std::string& path, const std::string& name, const Formula& record,
                            const weft::netcdf::Dimensions& dimensions,
                            const Attributes& attributes) {
  change_file(path, [&](Writer& file) {
    file.write({name, record, dimensions, attributes, true, true});
  });
}

namespace netcdf {

using detail::netcdf::LibraryLock;

void truncate(const std::string& path, const std::string& dimension, detail::Int records) {
  detail::refuse_while_tracing("A file is truncated");
  if (std::error_code error; records == 0 && !std::filesystem::exists(path, error) && !error)
    return;
  detail::netcdf::change_file(path, [&](auto& file) { file.truncate(dimension, records); });
}

void set_attributes(const std::string& path, const std::string& name,
                    const Attributes& attributes) {
  detail::refuse_while_tracing("An attribute is saved");
  detail::netcdf::change_file(path, [&](auto& file) { file.set_attributes(name, attributes); });
}

File::File(const std::string& path, Mode mode) {
  const LibraryLock lock;
  file_ = std::make_unique<detail::netcdf::Writer>(path, mode);
}

File::File(File&& other) noexcept = default;

File& File::operator=(File&& other) noexcept {
  File taken(std::move(other));
  file_.swap(taken.file_);
  return *this;
}

File::~File() {
  try {
    if (file_ && !(file_->is_pending() && file_->is_unwinding())) close();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "weft: %s\n", error.what());
  }
}

detail::netcdf::Writer& File::opened() const {
  if (!file_) throw IoError("this netcdf::File has been closed, or moved from.");
  return *file_;
}

std::vector<std::string> File::names(const std::string& group) const {
  const LibraryLock lock;
  return opened().names_below(group);
}

std::vector<std::string> File::load_strings(const std::string& name) const {
  const LibraryLock lock;
  return opened().strings(name);
}

Shape File::shape(const std::string& name) const {
  const LibraryLock lock;
  return opened().variable(name).shape();
}

std::vector<std::string> File::dimensions(const std::string& name) const {
  const LibraryLock lock;
  return opened().variable(name).dimension_names();
}

Attributes File::attributes(const std::string& name) const {
  const LibraryLock lock;
  return detail::netcdf::read_attributes(opened().variable_or_group(name));
}

Attribute File::find_attribute(const std::string& name, const std::string& key) const {
  const LibraryLock lock;
  const detail::netcdf::Object owner = opened().variable_or_group(name);
  return detail::find_attribute(read_attributes(owner), key, owner.label);
}

detail::Tensor File::read_slice(const std::string& name, const detail::SliceRequest& slice,
                                bool decodes) const {
  const LibraryLock lock;
  return opened().load_slice(name, slice.subscripts, slice.request, decodes);
}

void File::write_formula(const std::string& name, const detail::Formula& values,
                         const Dimensions& dimensions, const Attributes& attributes) {
  const LibraryLock lock;
  opened().write({name, values, dimensions, attributes, false});
}

void File::append_formula(const std::string& name, const detail::Formula& record,
                          const Dimensions& dimensions, const Attributes& attributes) {
  const LibraryLock lock;
  opened().write({name, record, dimensions, attributes, true});
}

void File::truncate(const std::string& dimension, detail::Int records) {
  detail::refuse_while_tracing("A file is truncated");
  const LibraryLock lock;
  opened().truncate(dimension, records);
}

void File::set_attributes(const std::string& name, const Attributes& attributes) {
  detail::refuse_while_tracing("An attribute is saved");
  const LibraryLock lock;
  opened().set_attributes(name, attributes);
}

void File::flush() {
  const LibraryLock lock;
  opened().flush();
}

void File::close() {
  const LibraryLock lock;
  if (const auto file = std::move(file_)) file->close();
}

}  // namespace netcdf
}  // namespace weft
