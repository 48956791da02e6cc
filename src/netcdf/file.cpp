// The public functions, each of which holds the lock around netCDF-C.
#include <sys/file.h>

#include <cstdio>
#include <filesystem>

#include "netcdf/writer.hpp"
#include "support/text.hpp"

namespace weft {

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
  // This is the lock that HDF5 takes. A program that has the file open would go on using the old
  // one.
  File original = File::open_to_read(path);
  if (flock(original.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw IoError(text("cannot write \"{}\": it is open elsewhere. Close it there first.", path));
  if (keeps) finish({path, original});
  else finish({path, Mode::create});
}

namespace netcdf {

using detail::netcdf::LibraryLock;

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

std::vector<std::string> File::names() const {
  const LibraryLock lock;
  return opened().names();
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

void File::seek(const std::string& dimension, detail::Int record) {
  const LibraryLock lock;
  opened().seek(dimension, record);
}

void File::set_attributes(const std::string& name, const Attributes& attributes) {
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
