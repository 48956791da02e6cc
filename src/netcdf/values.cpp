// Translates netCDF-C's errors, types and attributes.
#include "netcdf/values.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace weft::detail::netcdf {
namespace {

constexpr std::pair<Type, nc_type> real_types[] = {
    {Type::i8, NC_BYTE},   {Type::i16, NC_SHORT},  {Type::i32, NC_INT},  {Type::i64, NC_INT64},
    {Type::u8, NC_UBYTE},  {Type::u16, NC_USHORT}, {Type::u32, NC_UINT}, {Type::u64, NC_UINT64},
    {Type::f32, NC_FLOAT}, {Type::f64, NC_DOUBLE}, {Type::b8, NC_BYTE}};

const char* cause_of(int status) {
  switch (status) {
    case NC_ENOTNC: return "it is not a NetCDF file";
    case NC_EHDFERR: return "the file is damaged or truncated, or the disk is full or failing";
    case NC_EFILTER:
    case NC_ENOFILTER:
      return "it is compressed by a filter that is not installed; set HDF5_PLUGIN_PATH to its "
             "folder";
    case NC_EBADNAME:
      return "NetCDF's names begin with a letter, a digit or _, do not end in a space, and hold no "
             "control characters or slashes";
    case NC_ENAMEINUSE: return "a name is reserved, or is that of another variable or group";
    case NC_ENOTNC4:
    case NC_ESTRICTNC3:
    case NC_EBADTYPE:
    case NC_EUNLIMIT: return "a file of NetCDF's classic model cannot hold that";
    default: return nc_strerror(status);
  }
}

/// A struct of two floating fields, named for the real and imaginary parts.
std::optional<Type> complex_type_of(int group, nc_type type, std::size_t size) {
  if (size != 8 && size != 16) return std::nullopt;
  for (const int field : {0, 1}) {
    char name[NC_MAX_NAME + 1] = {};
    std::size_t offset = 0;
    nc_type part = NC_NAT;
    nc_inq_compound_field(group, type, field, name, &offset, &part, nullptr, nullptr);
    const std::string_view word = name;
    const bool is_named =
        field == 0 ? word == "r" || word == "real" : word == "i" || word == "imag";
    if (!is_named || part != (size == 8 ? NC_FLOAT : NC_DOUBLE) || offset != field * size / 2)
      return std::nullopt;
  }
  return size == 8 ? Type::c64 : Type::c128;
}

std::optional<AttributeValue> read_attribute(const Object& owner, const char* key) {
  AttributeValue value{.label = text("the attribute \"{}\" of {}", key, owner.label)};
  nc_type type = NC_NAT;
  std::size_t count = 0;
  check(nc_inq_att(owner.group, owner.id, key, &type, &count), "read", value.label);
  value.is_text = type == NC_CHAR || type == NC_STRING;
  value.is_list = type != NC_CHAR && count != 1;
  if (type == NC_STRING) {
    std::vector<char*> strings(count);
    check(nc_get_att_string(owner.group, owner.id, key, strings.data()), "read", value.label);
    for (const char* string : strings) value.texts.emplace_back(string == nullptr ? "" : string);
    nc_free_string(count, strings.data());
    return value;
  }
  const std::optional<Type> number = type == NC_CHAR ? Type::u8 : number_type(owner.group, type);
  if (!number) return std::nullopt;
  value.type = *number;
  value.bytes.resize(count * size_of(*number));
  check(nc_get_att(owner.group, owner.id, key, value.bytes.data()), "read", value.label);
  if (type == NC_CHAR) {
    // Programs in C often store the null that ends a text.
    value.bytes.erase(value.bytes.find_last_not_of('\0') + 1);
    value.texts.push_back(std::exchange(value.bytes, {}));
  }
  return value;
}

}  // namespace

void check(int status, const char* verb, const std::string& label) {
  if (status != NC_NOERR) throw IoError(text("cannot {} {}: {}.", verb, label, cause_of(status)));
}

const char* c_text(const std::string& whole) {
  if (whole.find('\0') == std::string::npos) return whole.c_str();
  throw IoError(text("NetCDF cannot hold the null character that follows \"{}\".", whole.c_str()));
}

std::optional<Type> number_type(int group, nc_type type) {
  for (const auto& [ours, theirs] : real_types) {
    if (type == theirs) return ours;
  }
  std::size_t size = 0, fields = 0;
  nc_type base = NC_NAT;
  int kind = 0;
  if (type <= NC_MAX_ATOMIC_TYPE ||
      nc_inq_user_type(group, type, nullptr, &size, &base, &fields, &kind) != NC_NOERR)
    return std::nullopt;
  if (kind == NC_ENUM) return number_type(group, base);
  if (kind == NC_COMPOUND && fields == 2) return complex_type_of(group, type, size);
  return std::nullopt;
}

nc_type library_type(const Object& owner, Type type) {
  for (const auto& [ours, theirs] : real_types) {
    if (type == ours) return theirs;
  }
  const char* name = type == Type::c64 ? "_PFNC_FLOAT_COMPLEX_TYPE" : "_PFNC_DOUBLE_COMPLEX_TYPE";
  nc_type pair = NC_NAT;
  if (nc_inq_typeid(owner.group, name, &pair) == NC_NOERR && number_type(owner.group, pair) == type)
    return pair;
  const nc_type part = library_type(owner, real_type(type));
  check(nc_def_compound(owner.group, size_of(type), name, &pair), "write", owner.label);
  check(nc_insert_compound(owner.group, pair, "r", 0, part), "write", owner.label);
  check(nc_insert_compound(owner.group, pair, "i", size_of(type) / 2, part), "write", owner.label);
  return pair;
}

Attributes read_attributes(const Object& owner) {
  int count = 0;
  check(nc_inq_varnatts(owner.group, owner.id, &count), "read", owner.label);
  Attributes attributes;
  for (int i = 0; i < count; ++i) {
    char key[NC_MAX_NAME + 1] = {};
    check(nc_inq_attname(owner.group, owner.id, i, key), "read", owner.label);
    if (auto value = read_attribute(owner, key))
      attributes.emplace(key, Internals::make<Attribute>(std::move(*value)));
  }
  return attributes;
}

void write_attribute(const Object& owner, const std::string& key, const Attribute& attribute) {
  const AttributeValue& value = Internals::state(attribute);
  const std::string label = text("the attribute \"{}\" of {}", c_text(key), owner.label);
  const auto put = [&](nc_type type, std::size_t count, const void* items) {
    check(nc_put_att(owner.group, owner.id, key.c_str(), type, count, items), "write", label);
  };
  if (value.is_text && !value.is_list) {
    put(NC_CHAR, value.texts[0].size(), value.texts[0].data());
  } else if (value.is_text) {
    std::vector<const char*> strings(value.texts.size());
    std::ranges::transform(value.texts, strings.begin(), c_text);
    put(NC_STRING, strings.size(), strings.data());
  } else {
    if (is_complex(value.type))
      throw IoError(text("cannot write {}: it is complex. Write its two parts.", label));
    const Type type = is_half(value.type) ? Type::f32 : value.type;
    put(library_type(owner, type), attribute.size(), attribute_numbers(value, type, false).data());
  }
}

}  // namespace weft::detail::netcdf
