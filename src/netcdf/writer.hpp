// An open NetCDF file that may also be written. The caller holds the LibraryLock.
#pragma once

#include <exception>
#include <map>

#include "netcdf/reader.hpp"
#include "weft/netcdf.hpp"

namespace weft::detail::netcdf {

using weft::netcdf::Mode;

class Writer : public Reader {
 public:
  Writer(const std::string& path, Mode mode);
  /// Opens a copy of an existing file, which replaces the original on closing.
  Writer(const std::string& path, File& original);
  ~Writer() override;

  /// What the user asks to have written.
  struct Request {
    const std::string& name;
    const Formula& values;
    const std::vector<std::string>& dimensions;
    const Attributes& attributes;
    bool is_record;
    /// Whether records go to the file's last ones if the variable lacks those.
    bool catches_up = false;
  };
  void write(const Request& request);
  void truncate(const std::string& dimension, std::int64_t records);
  void set_attributes(const std::string& name, const Attributes& attributes);

  void flush();
  void close();
  /// Whether the file is new, and has not yet replaced the old one.
  bool is_pending() const { return replacement_.has_value(); }
  /// Whether an exception propagates that was thrown after the file was opened.
  bool is_unwinding() const { return std::uncaught_exceptions() > exceptions_; }
  /// Whether there is a group, a global attribute, or a variable of another name.
  bool has_more_than(const std::string& name) const;

 private:
  /// NetCDF gives every variable the length of the longest, so the next records are counted here.
  struct NextRecords {
    std::int64_t of_others;
    std::map<std::vector<std::string>, std::int64_t> of_variable{};
  };

  /// Claims the disk space for this many more bytes, and for the structure that describes them.
  void reserve(std::int64_t bytes, const std::string& label) const;
  void require_writable() const;
  std::vector<Dimension> plan_dimensions(const Request& request) const;
  Variable define(const std::string& name, Type type, std::vector<Dimension> dimensions,
                  const Attributes& attributes);
  void update_attributes(const Object& owner, const Attributes& attributes);
  /// The record at which the request's values begin, in a variable that may not exist yet.
  std::int64_t first_record(const Request& request, const std::optional<Variable>& variable,
                            const Dimension& along, std::int64_t count);
  NextRecords& next_along(const Dimension& dimension);
  void refuse_classic(const char* limit) const;
  /// The extents up to which a variable was written.
  Shape stored_shape(const Variable& variable) const;
  /// Lets a new file replace the old one.
  void publish();
  template <class Body>
  void in_define_mode(const Attributes& attributes, const Body& body);

  bool is_writable_;
  int exceptions_ = std::uncaught_exceptions();
  std::optional<Replacement> replacement_;
  /// For each unlimited dimension.
  std::map<int, NextRecords> next_;
};

}  // namespace weft::detail::netcdf
