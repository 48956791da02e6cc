// NetCDF files: variables with named dimensions and attributes. Link `weft::netcdf`.
//
// A name may lead through groups, as "ocean/u" does. Each failure of a file is an IoError.
#pragma once

#include "weft/array.hpp"
#include "weft/attribute.hpp"
#include "weft/detail/slice_request.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace netcdf {

/// The names of a variable's axes, slowest first, as in `{"time", "lat", "lon"}`.
struct Dimensions : std::vector<std::string> {
  // With vector's own constructors, attributes given in their place would compile.
  template <detail::AttributeText... Names>
  Dimensions(const Names&... names) {
    (emplace_back(names), ...);
  }
  template <std::same_as<std::vector<std::string>> Names>
  Dimensions(Names names) : vector(std::move(names)) {}
};

enum class Mode : std::uint8_t {
  read,
  create,  ///< an old file is replaced at the first `append` or `flush`, or on closing
  append,  ///< changes the file in place, or creates it
};

}  // namespace netcdf

namespace detail {

/// The file's variables, decoded.
std::unique_ptr<EntryReader> open_netcdf(const std::string& path);

namespace netcdf {

class [[gnu::visibility("hidden")]] Writer;

template <ArrayOrScalar A>
Formula values_of(const A& values) {
  constexpr Type type = role_of<A>().type;
  static_assert(!is_record(type),
                "weft: a NetCDF variable holds numbers; write each field(x, &S::m), or use HDF5");
  return formula_as<Native<type>>(values);
}

void save(const std::string& path, const std::string& name, const Formula& values,
          const weft::netcdf::Dimensions& dimensions, const Attributes& attributes);
void append(const std::string& path, const std::string& name, const Formula& record,
            const weft::netcdf::Dimensions& dimensions, const Attributes& attributes);

}  // namespace netcdf
}  // namespace detail

namespace netcdf {

/// An open file. It reads every format of NetCDF, and creates NetCDF-4.
class File {
 public:
  explicit File(const std::string& path, Mode mode = Mode::read);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  /// Closes the file, and prints any error. While an exception propagates, a new file that has not
  /// yet replaced the old one is dropped.
  ~File();

  /// A variable or a slice of it, with `scale_factor` and `add_offset` applied, and NaN for each
  /// missing value. The arguments are any subscripts, and then maybe a place. It never narrows.
  template <detail::Element T, detail::SliceArgument... Arguments>
  [[nodiscard]] Array<T> load(const std::string& name, const Arguments&... arguments) const {
    return read<T>(name, detail::Conversion::widen, true, arguments...);
  }
  /// The same, converted as by `cast`.
  template <detail::Element T, detail::SliceArgument... Arguments>
  [[nodiscard]] Array<T> load_as(const std::string& name, const Arguments&... arguments) const {
    return read<T>(name, detail::Conversion::cast, true, arguments...);
  }
  /// The numbers as they are stored, whatever the attributes say.
  template <detail::Element T, detail::SliceArgument... Arguments>
  [[nodiscard]] Array<T> load_stored(const std::string& name, const Arguments&... arguments) const {
    return read<T>(name, detail::Conversion::widen, false, arguments...);
  }
  /// A variable of strings in row-major order, or of characters with a string along the last axis.
  std::vector<std::string> load_strings(const std::string& name) const;

  /// The full names of the variables at any depth below a group.
  std::vector<std::string> names(const std::string& group = "") const;
  Shape shape(const std::string& name) const;
  std::vector<std::string> dimensions(const std::string& name) const;
  /// Of a variable or a group. With no name, the global attributes.
  Attributes attributes(const std::string& name = "") const;
  template <class T>
  T attribute(const std::string& name, const std::string& key) const {
    return find_attribute(name, key).as<T>();
  }
  template <class T>
  T attribute(const std::string& key) const {
    return attribute<T>("", key);
  }

  /// Writes a whole variable, and defines any dimensions and groups that are new.
  template <detail::ArrayOrScalar A>
  void write(const std::string& name, const A& values, const Dimensions& dimensions = {},
             const Attributes& attributes = {}) {
    write_formula(name, detail::netcdf::values_of(values), dimensions, attributes);
  }
  /// Writes a variable's next record, which then survives if the process is killed. The first
  /// dimension is the unlimited one, which the record lacks.
  template <detail::ArrayOrScalar A>
  void append(const std::string& name, const A& record, const Dimensions& dimensions = {},
              const Attributes& attributes = {}) {
    append_formula(name, detail::netcdf::values_of(record), dimensions, attributes);
  }
  /// Keeps only the first records along an unlimited dimension, and every variable goes on from
  /// there. A restart calls it with the count at its checkpoint. If that is 0, the dimension need
  /// not exist.
  void truncate(const std::string& dimension, detail::Int records);

  /// Adds or replaces attributes, of a variable or a group, or else global ones.
  void set_attributes(const std::string& name, const Attributes& attributes);
  void set_attributes(const Attributes& attributes) { set_attributes("", attributes); }
  void set_attribute(const std::string& name, const std::string& key, const Attribute& value) {
    set_attributes(name, {{key, value}});
  }
  void set_attribute(const std::string& key, const Attribute& value) {
    set_attribute("", key, value);
  }

  /// Waits until everything that was written is on the disk.
  void flush();
  /// Flushes and closes the file, and throws if that fails.
  void close();

 private:
  template <class T, class... Arguments>
  Array<T> read(const std::string& name, detail::Conversion conversion, bool decodes,
                const Arguments&... arguments) const {
    return detail::make_array<T>(
        read_slice(name, detail::slice_request<T>(conversion, arguments...), decodes));
  }
  detail::Tensor read_slice(const std::string& name, const detail::SliceRequest& slice,
                            bool decodes) const;
  Attribute find_attribute(const std::string& name, const std::string& key) const;
  void write_formula(const std::string& name, const detail::Formula& values,
                     const Dimensions& dimensions, const Attributes& attributes);
  void append_formula(const std::string& name, const detail::Formula& record,
                      const Dimensions& dimensions, const Attributes& attributes);
  detail::netcdf::Writer& opened() const;

  std::unique_ptr<detail::netcdf::Writer> file_;
};

/// Writes one variable, and keeps the file's others. A failure leaves the file as it was.
template <detail::ArrayOrScalar A>
void save(const std::string& path, const std::string& name, const A& values,
          const Dimensions& dimensions = {}, const Attributes& attributes = {}) {
  detail::netcdf::save(path, name, detail::netcdf::values_of(values), dimensions, attributes);
}

/// Adds a record, and creates the file and the variable if need be. It goes beside the other
/// variables' last record if this variable lacks that one, and otherwise begins a new one.
template <detail::ArrayOrScalar A>
void append(const std::string& path, const std::string& name, const A& record,
            const Dimensions& dimensions = {}, const Attributes& attributes = {}) {
  detail::netcdf::append(path, name, detail::netcdf::values_of(record), dimensions, attributes);
}

// Each of these opens the file for one call of the member of the same name.
void truncate(const std::string& path, const std::string& dimension, detail::Int records);
void set_attributes(const std::string& path, const std::string& name, const Attributes& attributes);
inline void set_attributes(const std::string& path, const Attributes& attributes) {
  set_attributes(path, "", attributes);
}
inline void set_attribute(const std::string& path, const std::string& name, const std::string& key,
                          const Attribute& value) {
  set_attributes(path, name, {{key, value}});
}
inline void set_attribute(const std::string& path, const std::string& key, const Attribute& value) {
  set_attribute(path, "", key, value);
}
template <detail::Element T, detail::SliceArgument... Arguments>
[[nodiscard]] Array<T> load(const std::string& path, const std::string& name,
                            const Arguments&... arguments) {
  return File(path).load<T>(name, arguments...);
}
template <detail::Element T, detail::SliceArgument... Arguments>
[[nodiscard]] Array<T> load_as(const std::string& path, const std::string& name,
                               const Arguments&... arguments) {
  return File(path).load_as<T>(name, arguments...);
}
template <detail::Element T, detail::SliceArgument... Arguments>
[[nodiscard]] Array<T> load_stored(const std::string& path, const std::string& name,
                                   const Arguments&... arguments) {
  return File(path).load_stored<T>(name, arguments...);
}
inline std::vector<std::string> load_strings(const std::string& path, const std::string& name) {
  return File(path).load_strings(name);
}
inline std::vector<std::string> names(const std::string& path, const std::string& group = "") {
  return File(path).names(group);
}
inline Shape shape(const std::string& path, const std::string& name) {
  return File(path).shape(name);
}
inline std::vector<std::string> dimensions(const std::string& path, const std::string& name) {
  return File(path).dimensions(name);
}
inline Attributes attributes(const std::string& path, const std::string& name = "") {
  return File(path).attributes(name);
}
template <class T>
T attribute(const std::string& path, const std::string& name, const std::string& key) {
  return File(path).attribute<T>(name, key);
}
template <class T>
T attribute(const std::string& path, const std::string& key) {
  return File(path).attribute<T>(key);
}

}  // namespace netcdf
}  // namespace weft
#pragma GCC visibility pop
