// An open NetCDF file, and all that can be read from it.
#pragma once

#include "io/hyperslab.hpp"
#include "netcdf/values.hpp"
#include "support/file.hpp"

namespace weft::detail::netcdf {

struct Dimension {
  int id = -1;
  std::string name;
  std::int64_t length = 0;
  bool is_unlimited = false;
};

struct Variable : Object {
  nc_type type = NC_NAT;
  std::vector<Dimension> dimensions{};

  Shape shape() const;
  std::vector<std::string> dimension_names() const;
  bool has_records() const { return !dimensions.empty() && dimensions[0].is_unlimited; }
};

/// Only the functions of `EntryReader` take the LibraryLock. For the others, the caller holds it.
class Reader : public EntryReader {
 public:
  explicit Reader(std::string path) : path_(std::move(path)) {}
  ~Reader() override;

  void open(bool to_write);

  const std::string& path() const override { return path_; }
  const std::vector<std::string>& names() const override { return names_; }
  Tensor load(const std::string& name, const LoadRequest& request) override;
  std::optional<std::string> text(const std::string& name) override;
  std::pair<Dtype, Shape> describe(const std::string& name) override;

  Tensor load_slice(const std::string& name, std::span<const Subscript> subscripts,
                    const LoadRequest& request, bool decodes) const;
  std::vector<std::string> strings(const std::string& name) const;
  /// The full names of the variables at or below a group.
  std::vector<std::string> names_below(const std::string& group) const;
  std::optional<Variable> find_variable(const std::string& name) const;
  /// These throw if the file has none of that name.
  Variable variable(const std::string& name) const;
  Object variable_or_group(const std::string& name) const;

 protected:
  /// The parts of a name between its slashes.
  static std::vector<std::string> parts_of(const std::string& name);
  static std::optional<int> find_group(int parent, const std::string& name);
  /// Follows as many of the groups as exist. Gives the last, and how many it followed.
  std::pair<int, std::size_t> follow_groups(std::span<const std::string> groups) const;
  /// Looks in the group, and then in those around it.
  std::optional<Dimension> find_dimension(int group, const std::string& name) const;
  std::string label_of(const std::string& name) const;
  /// What netCDF-C calls `file_`. It would take some of the user's paths for URLs, and change
  /// others.
  std::string library_path() const;
  /// Opens `file_`, which is the user's file or its replacement.
  void hold(const std::string& source, bool to_write);
  /// Throws unless the variable holds numbers.
  StoredArray stored_array(const Variable& variable) const;
  bool is_classic() const;
  Hdf5Dataset dataset_of(const Variable& variable) const;
  /// Whether the default fill value is no likely datum. That of a narrow or an unsigned integer is:
  /// 255 is white in a picture.
  static bool has_telling_default(Type stored, bool is_unlimited);

  std::string path_;
  std::unique_ptr<File> file_;
  /// The library's handle, or -1.
  int root_ = -1;
  std::vector<std::string> names_;

 private:
  void check_format();
  void require_written(const Variable& variable, const Hyperslab& where) const;
  void list_variables(int group, const std::string& prefix);
  Dimension dimension(int group, int id) const;
};

}  // namespace weft::detail::netcdf
