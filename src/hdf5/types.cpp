// Builds and takes apart HDF5's datatypes.
#include "hdf5/types.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "io/limits.hpp"
#include "support/text.hpp"

namespace weft::detail::h5 {
namespace {

/// An element is read whole, so it must fit in a slab even if each byte is widened to 16.
constexpr std::size_t max_element_bytes = std::size_t{1} << 20;

Id half_datatype(std::size_t fraction_bits, const Task& task) {
  const std::size_t exponent_bits = 15 - fraction_bits;
  Id half = task.own(H5Tcopy(H5T_NATIVE_FLOAT));
  task.check(H5Tset_fields(half, 15, fraction_bits, exponent_bits, 0, fraction_bits));
  task.check(H5Tset_size(half, 2));
  task.check(H5Tset_ebias(half, (std::size_t{1} << (exponent_bits - 1)) - 1));
  return half;
}

Id bool_datatype(const Task& task) {
  Id truth = task.own(H5Tenum_create(H5T_NATIVE_INT8));
  for (const std::int8_t value : {0, 1})
    task.check(H5Tenum_insert(truth, value != 0 ? "TRUE" : "FALSE", &value));
  return truth;
}

Id number_datatype(Type type, const Task& task) {
  if (type == Type::b8) return bool_datatype(task);
  if (is_half(type)) return half_datatype(type == Type::f16 ? 10 : 7, task);
  if (is_complex(type)) {
    const Id part = number_datatype(real_type(type), task);
    Id pair = task.own(H5Tcreate(H5T_COMPOUND, size_of(type)));
    task.check(H5Tinsert(pair, "r", 0, part));
    task.check(H5Tinsert(pair, "i", size_of(type) / 2, part));
    return pair;
  }
  if (kind_of(type) == Kind::floating)
    return task.own(H5Tcopy(type == Type::f32 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE));
  const hid_t integers[] = {H5T_NATIVE_INT8,   H5T_NATIVE_INT16, H5T_NATIVE_INT32,
                            H5T_NATIVE_INT64,  H5T_NATIVE_UINT8, H5T_NATIVE_UINT16,
                            H5T_NATIVE_UINT32, H5T_NATIVE_UINT64};
  return task.own(H5Tcopy(integers[static_cast<int>(type) - static_cast<int>(Type::i8)]));
}

Id array_datatype(hid_t item, const Shape& shape, const Task& task) {
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  return task.own(H5Tarray_create2(item, extents.size(), extents.data()));
}

Shape array_extents(hid_t array, const Task& task) {
  std::vector<hsize_t> extents(task.check(H5Tget_array_ndims(array)));
  task.check(H5Tget_array_dims2(array, extents.data()));
  return extents;
}

std::string member_name(hid_t datatype, int index, const Task& task) {
  const std::unique_ptr<char, herr_t (*)(void*)> name(H5Tget_member_name(datatype, index),
                                                      H5free_memory);
  if (!name) task.fail();
  return name.get();
}

std::int64_t bytes_of(const Dtype& dtype) { return dtype.size * count_of(dtype.shape); }

/// Finds the memory type of a stored type, from the outside in.
class TypeMapper {
 public:
  explicit TypeMapper(const Task& task) : task_(task) {}

  MemoryType map(hid_t stored, const Dtype& wanted, int depth) {
    if (depth > max_dtype_depth) refuse(text("types nested more than {} deep", max_dtype_depth));
    if (H5Tget_size(stored) > max_element_bytes) refuse("elements of more than 1 MiB");
    switch (task_.check(H5Tget_class(stored))) {
      case H5T_INTEGER: return number(integer(stored, H5Tget_sign(stored) == H5T_SGN_2));
      case H5T_FLOAT: return number(floating(stored));
      case H5T_BITFIELD: return bit_field(stored);
      case H5T_ENUM: return enumeration(stored);
      case H5T_ARRAY: return array(stored, wanted, depth);
      case H5T_COMPOUND: return compound(stored, wanted, depth);
#if H5_VERSION_GE(2, 0, 0)
      case H5T_COMPLEX: {
        const Type type = complex_type(floating(task_.own(H5Tget_super(stored))));
        return {dtype_of(type), task_.own(H5Tcomplex_create(number(real_type(type)).datatype))};
      }
#endif
      case H5T_STRING: refuse(depth == 0 ? "text. Read it with hdf5::load_strings" : "text");
      case H5T_VLEN: refuse("lists of varying length, which no array can hold");
      case H5T_REFERENCE: refuse("references to other objects, and no numbers");
      default: refuse("opaque bytes or times, and no numbers");
    }
  }

 private:
  [[noreturn]] void refuse(const std::string& what) const {
    task_.refuse(text("{} holds {}", field_.empty() ? "it" : "its field " + excerpt(field_), what));
  }

  MemoryType number(Type type) const { return {dtype_of(type), number_datatype(type, task_)}; }

  Type integer(hid_t stored, bool with_sign) const {
    const std::size_t size = H5Tget_size(stored);
    if (size > 8) refuse(text("integers of {} bits, and Weft's have at most 64", 8 * size));
    return integer_type(with_sign, static_cast<int>(std::bit_ceil(size)));
  }

  /// The narrowest type that holds each of the values.
  Type floating(hid_t stored) const {
    std::size_t position = 0, exponent = 0, fraction = 0;
    task_.check(H5Tget_fields(stored, &position, &position, &exponent, &position, &fraction));
    const std::size_t bias = H5Tget_ebias(stored);
    if (exponent == 5 && fraction == 10 && bias == 15) return Type::f16;
    if (exponent == 8 && fraction == 7 && bias == 127) return Type::bf16;
    if (exponent <= 8 && fraction <= 23 && bias + 1 == (std::size_t{1} << exponent) / 2)
      return Type::f32;
    if (fraction <= 52 && (exponent == 11 ? bias == 1023 : exponent < 11 && bias < 1023))
      return Type::f64;
    refuse("long double, which is none of Weft's types. Save it as float64");
  }

  MemoryType bit_field(hid_t stored) const {
    const Type type = integer(stored, false);
    const hid_t by_size[] = {H5T_NATIVE_B8, H5T_NATIVE_B16, H5T_NATIVE_B32, H5T_NATIVE_B64};
    return {dtype_of(type), task_.own(H5Tcopy(by_size[std::countr_zero(0U + size_of(type))]))};
  }

  MemoryType enumeration(hid_t stored) const {
    if (H5Tequal(stored, bool_datatype(task_)) > 0) return number(Type::b8);
    const Id base = task_.own(H5Tget_super(stored));
    return number(integer(base, H5Tget_sign(base) == H5T_SGN_2));
  }

  MemoryType array(hid_t stored, const Dtype& wanted, int depth) {
    MemoryType made = map(task_.own(H5Tget_super(stored)), wanted, depth + 1);
    Shape shape = array_extents(stored, task_);
    made.datatype = array_datatype(made.datatype, shape, task_);
    shape.append(made.dtype.shape.data(), made.dtype.shape.size());
    made.dtype.shape = shape;
    return made;
  }

  MemoryType compound(hid_t stored, const Dtype& wanted, int depth) {
    Dtype whole{.size = static_cast<std::int64_t>(H5Tget_size(stored))};
    std::vector<Id> members;
    bool has_grown = false;
    const std::string outer = field_;
    for (int i = 0; i < task_.check(H5Tget_nmembers(stored)); ++i) {
      const std::string name = field_ = member_name(stored, i, task_);
      const Id member = task_.own(H5Tget_member_type(stored, i));
      const auto namesake = std::ranges::find(wanted.fields, name, &Dtype::name);
      MemoryType made =
          map(member, namesake == wanted.fields.end() ? Dtype{} : *namesake, depth + 1);
      made.dtype.name = name;
      made.dtype.offset = static_cast<std::int64_t>(H5Tget_member_offset(stored, i));
      has_grown = has_grown || std::cmp_greater(bytes_of(made.dtype), H5Tget_size(member));
      whole.fields.push_back(made.dtype);
      members.push_back(std::move(made.datatype));
    }
    field_ = outer;
    if (members.empty()) refuse("structs with no fields");

    // Otherwise the fields keep their positions, so that HDF5 usually has nothing to convert.
    if (has_grown) {
      whole.size = 0;
      for (Dtype& field : whole.fields)
        field.offset = std::exchange(whole.size, whole.size + bytes_of(field));
    }
    const int real = wanted.fields.empty() ? real_part_of(whole) : -1;
    if (real >= 0) {
      whole.fields[real].offset = 0;
      whole.fields[1 - real].offset = whole.fields[0].size;
      whole.size = 2 * whole.fields[0].size;
    }
    Id datatype = task_.own(H5Tcreate(H5T_COMPOUND, whole.size));
    for (std::size_t i = 0; i < members.size(); ++i) {
      const Dtype& field = whole.fields[i];
      task_.check(H5Tinsert(datatype, field.name.c_str(), field.offset, members[i]));
    }
    return {real < 0 ? whole : dtype_of(complex_type(whole.fields[0].type)), std::move(datatype)};
  }

  /// Which field is the real part, or -1 if the struct is no complex number.
  static int real_part_of(const Dtype& pair) {
    const auto is_part = [&](const Dtype& field) {
      return field.fields.empty() && field.shape.empty() && field.type == pair.fields[0].type &&
             (field.type == Type::f32 || field.type == Type::f64);
    };
    if (pair.fields.size() != 2 || !std::ranges::all_of(pair.fields, is_part)) return -1;
    constexpr std::array<const char*, 2> spellings[] = {{"r", "i"}, {"re", "im"}, {"real", "imag"}};
    for (const auto& [real, imaginary] : spellings) {
      for (const int i : {0, 1}) {
        if (pair.fields[i].name == real && pair.fields[1 - i].name == imaginary) return i;
      }
    }
    return -1;
  }

  const Task& task_;
  std::string field_;
};

}  // namespace

Id datatype_for(const Dtype& dtype, const Task& task) {
  Id item = dtype.fields.empty() ? number_datatype(dtype.type, task)
                                 : task.own(H5Tcreate(H5T_COMPOUND, dtype.size));
  for (const Dtype& field : dtype.fields)
    task.check(H5Tinsert(item, field.name.c_str(), field.offset, datatype_for(field, task)));
  return dtype.shape.empty() ? std::move(item) : array_datatype(item, dtype.shape, task);
}

MemoryType memory_type_for(hid_t stored, const Dtype& wanted, const Task& task) {
  return TypeMapper(task).map(stored, wanted, 0);
}

bool holds_same_values(hid_t a, hid_t b, const Task& task) {
  const H5T_class_t kind = H5Tget_class(a);
  if (task.check(H5Tequal(a, b)) > 0) return true;
  if (kind != H5Tget_class(b)) return false;
  if (kind == H5T_ARRAY) {
    return array_extents(a, task) == array_extents(b, task) &&
           holds_same_values(task.own(H5Tget_super(a)), task.own(H5Tget_super(b)), task);
  }
  if (kind == H5T_COMPOUND) {
    for (int i = 0; i < H5Tget_nmembers(a); ++i) {
      const int namesake = H5Tget_member_index(b, member_name(a, i, task).c_str());
      if (namesake < 0 || !holds_same_values(task.own(H5Tget_member_type(a, i)),
                                             task.own(H5Tget_member_type(b, namesake)), task))
        return false;
    }
    return H5Tget_nmembers(a) == H5Tget_nmembers(b);
  }
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) return false;
  const Id reordered = task.own(H5Tcopy(a));
  task.check(H5Tset_order(reordered, H5Tget_order(b)));
  return task.check(H5Tequal(reordered, b)) > 0;
}

Id string_datatype(const Task& task) {
  Id string = task.own(H5Tcopy(H5T_C_S1));
  task.check(H5Tset_size(string, H5T_VARIABLE));
  task.check(H5Tset_cset(string, H5T_CSET_UTF8));
  return string;
}

}  // namespace weft::detail::h5
