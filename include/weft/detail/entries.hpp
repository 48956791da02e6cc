// What every file format shares: a file is a list of named entries, each an array or a text.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/core/member_names.hpp"
#include "weft/core/place.hpp"
#include "weft/core/tensor.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// How an element is laid out, in a file or in memory. Unlike a `Type`, it names a struct's fields.
struct Dtype {
  /// The type of a number. It has no meaning where there are fields.
  Type type = Type::u8;
  /// The bytes of one number or struct, with any padding.
  std::int64_t size = 1;
  bool big_endian = false;
  std::vector<Dtype> fields{};
  /// The extents of a `std::array`, or of a field that NumPy calls a subarray.
  Shape shape{};
  /// A field's name, and its distance in bytes from the start of the struct that holds it.
  std::string name{};
  std::int64_t offset = 0;
};

inline Dtype dtype_of(Type number) { return {number, size_of(number)}; }

template <Element T>
Dtype dtype_of() {
  if constexpr (Numeric<T>) {
    return dtype_of(static_type_of<T>);
  } else if constexpr (is_std_array<T>) {
    Dtype dtype = dtype_of<typename T::value_type>();
    Shape shape{static_cast<std::int64_t>(std::tuple_size_v<T>)};
    for (const std::int64_t extent : dtype.shape) shape.push_back(extent);
    dtype.shape = shape;
    return dtype;
  } else {
    Dtype dtype{.size = sizeof(T)};
    const T sample{};
    const auto names = member_names<T>();
    for_each_field(sample, [&]<class Field>(const Field& field) {
      Dtype& added = dtype.fields.emplace_back(dtype_of<Field>());
      added.name = names[dtype.fields.size() - 1];
      added.offset = offset_in(sample, field);
    });
    return dtype;
  }
}

/// What is written under one name: an array, or, if `values` is null, a text in UTF-8.
struct Entry {
  /// Parts are separated by slashes.
  std::string name;
  Formula values;
  /// It has no `shape`.
  Dtype dtype;
  std::string text;
};

/// The extents of elements that are `std::array`s become the entry's last axes.
Entry array_entry(std::string name, const Formula& values, Dtype dtype);

enum class Conversion {
  widen,  ///< to a wider type, in which no value is rounded
  exact,  ///< to any type, if no value changes
  cast,   ///< to any type, as `cast` converts
};

struct SlabSink;

/// What a caller wants to load, and where to.
struct LoadRequest {
  Type type;
  Dtype dtype;
  Place place;
  Conversion conversion = Conversion::widen;
  /// If set, it is given each slab, and no array is made. See `scan_entry`.
  const SlabSink* sink = nullptr;
};

template <Element T>
LoadRequest request_for(Place place, Conversion conversion = Conversion::widen) {
  return {type_of<T>, dtype_of<T>(), place, conversion};
}

/// An open file. Each failure is an IoError that names the file, the entry and the cause.
class EntryReader {
 public:
  EntryReader() = default;
  EntryReader(const EntryReader&) = delete;
  EntryReader& operator=(const EntryReader&) = delete;
  virtual ~EntryReader() = default;

  virtual const std::string& path() const = 0;
  /// In the file's order.
  virtual const std::vector<std::string>& names() const = 0;
  /// Throws if the entry is missing, or is no array that the request can take. For elements that
  /// are `std::array`s, it takes their extents from the entry's last axes.
  virtual Tensor load(const std::string& name, const LoadRequest& request) = 0;
  /// The entry in UTF-8. Empty if it holds something other than one text.
  virtual std::optional<std::string> text(const std::string& name) = 0;
  /// What the entry holds, without loading it. Throws if that is no array that Weft can load.
  virtual std::pair<Dtype, Shape> describe(const std::string& name) = 0;
};

/// Loads the named entry, or, given no name, the file's only one.
Tensor load_entry(EntryReader& file, const std::optional<std::string>& name,
                  const LoadRequest& request);

}  // namespace weft::detail
#pragma GCC visibility pop
