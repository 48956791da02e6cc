// Steps through a classic header, to find where the last variable ends.
#include "netcdf/classic_size.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

#include "support/text.hpp"

namespace weft::detail::netcdf {
namespace {

/// Sizes are doubles, which are exact for any real file and do not wrap around for a damaged one.
class ClassicHeader {
 public:
  ClassicHeader(const std::string& source, double size, const std::string& path)
      : stream_(source, std::ios::binary), size_(size), path_(path) {
    number(3);
    version_ = number(1);
  }

  double end_of_data() {
    const double records = count();
    std::vector<double> extents;
    for_each_named([&] { extents.push_back(count()); });
    skip_attributes();

    double end = 0, end_of_first_record = 0, record_bytes = 0, last_bytes = 0;
    int record_variables = 0;
    for_each_named([&] {
      bool has_records = false;
      double bytes = 1;
      for (std::int64_t rank = bounded_count(); rank > 0; --rank) {
        const auto dimension = static_cast<std::size_t>(bounded_count());
        if (dimension >= extents.size()) refuse_header();
        if (extents[dimension] == 0) has_records = true;
        else bytes = std::min(bytes * extents[dimension], beyond_any_file);
      }
      skip_attributes();
      bytes *= static_cast<double>(type_size());
      count();  // the size again, unless that is too large for this field
      double& last = has_records ? end_of_first_record : end;
      last = std::max(last, number(version_ == 1 ? 4 : 8) + bytes);
      if (!has_records) return;
      ++record_variables;
      record_bytes += padded(bytes);
      last_bytes = bytes;
    });
    // The records of a single variable have no padding between them.
    if (record_variables == 1) record_bytes = last_bytes;
    if (records == 0 || record_variables == 0) return end;
    return std::max(end, end_of_first_record + (records - 1) * record_bytes);
  }

 private:
  static constexpr double beyond_any_file = 1e30;
  /// netCDF-C would copy a longer one past the end of its caller's buffer.
  static constexpr std::int64_t longest_name = 256;

  static double padded(double bytes) { return 4 * std::ceil(bytes / 4); }

  [[noreturn]] void refuse_header() const {
    throw IoError(text("cannot read \"{}\": its NetCDF header is truncated or damaged.", path_));
  }

  double number(int bytes) {
    double value = 0;
    for (int i = 0; i < bytes; ++i) value = 256 * value + stream_.get();
    if (!stream_) refuse_header();
    return value;
  }
  double count() { return number(version_ == 5 ? 8 : 4); }
  /// A count of things that each take some of the file's bytes.
  std::int64_t bounded_count() {
    const double value = count();
    if (value > size_) refuse_header();
    return static_cast<std::int64_t>(value);
  }
  std::int64_t type_size() {
    constexpr int sizes[] = {1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8};
    const double type = number(4);
    if (type < 1 || type > std::size(sizes)) refuse_header();
    return sizes[static_cast<int>(type) - 1];
  }
  void skip(std::int64_t bytes) { stream_.ignore((bytes + 3) / 4 * 4); }

  /// Calls `rest` after the name of each item in a list of dimensions, attributes or variables.
  template <class Rest>
  void for_each_named(const Rest& rest) {
    number(4);
    for (std::int64_t items = bounded_count(); items > 0; --items) {
      const std::int64_t letters = bounded_count();
      if (letters > longest_name) refuse_header();
      skip(letters);
      rest();
    }
  }
  void skip_attributes() {
    for_each_named([&] {
      const std::int64_t size = type_size();
      skip(size * bounded_count());
    });
  }

  std::ifstream stream_;
  double size_;
  const std::string& path_;
  double version_ = 0;
};

}  // namespace

void check_classic_size(const std::string& source, std::int64_t size, const std::string& path) {
  const double needed = ClassicHeader(source, static_cast<double>(size), path).end_of_data();
  if (needed <= static_cast<double>(size)) return;
  throw IoError(
      text("cannot read \"{}\": it is truncated. It has {} bytes, and its variables need {:.0f}. "
           "Copy or download it again.",
           path, size, needed));
}

}  // namespace weft::detail::netcdf
