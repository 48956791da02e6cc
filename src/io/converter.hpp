// Converts elements from a file's layout to the program's, on the host and with no compiler.
#pragma once

#include "weft/detail/entries.hpp"

namespace weft::detail {

/// The type of the items of a `std::array`, however deeply nested. Any other type is unchanged.
Type item_type(Type type, const Dtype& dtype);

class Converter {
 public:
  /// It ignores the `shape` of both. `label` names the array in messages. Throws IoError if the
  /// fields do not match, or the conversion does not allow these types.
  Converter(const Dtype& stored, const Dtype& wanted, Conversion conversion, std::string label);

  /// Whether each number keeps its type and position, so that one buffer serves as both.
  bool works_in_place() const { return works_in_place_; }
  /// It may change the bytes at `from`. Throws IoError for a value that must not change and would.
  void convert(std::byte* from, std::byte* to, std::int64_t count) const;

 private:
  /// One number of each element.
  struct Column {
    Type from, to;
    std::int64_t from_offset, to_offset;
    bool is_swapped, is_checked;
    std::string field;
  };

  void match(const Dtype& stored, const Dtype& wanted, std::int64_t from, std::int64_t to,
             const std::string& field);
  void match_fields(const Dtype& stored, const Dtype& wanted, std::int64_t from, std::int64_t to,
                    const std::string& field);
  [[noreturn]] void refuse(const std::string& field, const std::string& wanted,
                           const std::string& cause) const;

  std::string label_;
  Conversion conversion_;
  std::int64_t from_size_, to_size_;
  std::vector<Column> columns_;
  bool works_in_place_ = false;
};

}  // namespace weft::detail
