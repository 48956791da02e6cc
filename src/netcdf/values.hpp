// Errors, types and attributes, between netCDF-C and Weft. The caller holds the LibraryLock.
#pragma once

#include <netcdf.h>

#include <optional>

#include "netcdf/library.hpp"
#include "weft/attribute.hpp"

namespace weft::detail::netcdf {

/// A variable, or with the id `NC_GLOBAL`, a group.
struct Object {
  int group = 0;
  int id = NC_GLOBAL;
  /// For messages, such as `"u" in "run.nc"`.
  std::string label;
};

/// Throws an IoError that begins "cannot `verb` `label`", unless the library's call succeeded.
void check(int status, const char* verb, const std::string& label);
/// Refuses a text that the library would cut short.
const char* c_text(const std::string& whole);

/// Empty if the type holds no numbers. An enumeration gives its integers.
std::optional<Type> number_type(int group, nc_type type);
/// Defines the type in the group if it is complex, as netCDF4-python does.
nc_type library_type(const Object& owner, Type type);

/// Leaves out those that are neither numbers nor text.
Attributes read_attributes(const Object& owner);
void write_attribute(const Object& owner, const std::string& key, const Attribute& attribute);

}  // namespace weft::detail::netcdf
