// Reads and writes attributes.
#include "hdf5/attributes.hpp"

#include "hdf5/types.hpp"
#include "hdf5/values.hpp"
#include "io/cf.hpp"
#include "support/text.hpp"

namespace weft::detail::h5 {
namespace {

Task attribute_task(const char* verb, const std::string& key, const Task& owner) {
  return {verb, text("the attribute {} of {}", excerpt(key), owner.label)};
}

std::vector<std::string> attribute_keys(hid_t object, const Task& owner) {
  std::vector<std::string> keys;
  const auto note = [](hid_t /*object*/, const char* key, const H5A_info_t* /*info*/,
                       void* noted) noexcept -> herr_t {
    static_cast<std::vector<std::string>*>(noted)->emplace_back(key);
    return 0;
  };
  owner.check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note, &keys));
  return keys;
}

/// Throws for any type but a number, or an array of numbers.
MemoryType numbers_type(hid_t stored, const Task& task) {
  MemoryType memory = memory_type_for(stored, {}, task);
  if (!memory.dtype.fields.empty()) task.refuse("it holds structs");
  return memory;
}

bool holds_numbers_or_text(hid_t object, const std::string& key, const Task& owner) {
  const Id stored = owner.own(H5Aget_type(owner.own(H5Aopen(object, key.c_str(), H5P_DEFAULT))));
  try {
    if (H5Tget_class(stored) != H5T_STRING) numbers_type(stored, owner);
    return true;
  } catch (const IoError&) {
    return false;
  }
}

void create_attribute(hid_t object, const std::string& key, const Attribute& attribute,
                      const Task& task) {
  const AttributeValue& value = Internals::state(attribute);
  std::vector<const char*> strings;
  for (const std::string& string : value.texts) {
    if (string.find('\0') != string.npos)
      task.refuse("HDF5's strings cannot hold a null character");
    strings.push_back(string.c_str());
  }
  const Id type = value.is_text ? string_datatype(task) : datatype_for(dtype_of(value.type), task);
  const Id space = dataspace_for(value.is_list ? Shape{attribute.size()} : Shape{}, task);
  const Id list = task.own(H5Pcreate(H5P_ATTRIBUTE_CREATE));
  task.check(H5Pset_char_encoding(list, H5T_CSET_UTF8));
  const hid_t id = H5Acreate2(object, key.c_str(), type, space, list, H5P_DEFAULT);
  if (id < 0 && last_failure().find("too large") != std::string::npos)
    task.refuse("this file's format allows an attribute only 64 KiB. Save it as a dataset");
  const Id made = task.own(id);
  const void* const elements = value.is_text ? static_cast<const void*>(strings.data())
                                             : static_cast<const void*>(value.bytes.data());
  if (attribute.size() > 0) task.check(H5Awrite(made, type, elements));
}

}  // namespace

Attribute read_attribute(hid_t object, const std::string& key, const Task& owner) {
  const Task task = attribute_task("read", key, owner);
  if (key.empty() || key.find('\0') != key.npos || task.check(H5Aexists(object, key.c_str())) == 0)
    return find_attribute(read_attributes(object, owner), key, owner.label);
  const Id attribute = task.own(H5Aopen(object, key.c_str(), H5P_DEFAULT));
  const Id stored = task.own(H5Aget_type(attribute)), space = task.own(H5Aget_space(attribute));
  const auto read = [&](hid_t type, void* buffer) { return H5Aread(attribute, type, buffer); };

  AttributeValue value{.is_text = H5Tget_class(stored) == H5T_STRING,
                       .is_list = !extents_of(space, task).empty(),
                       .label = task.label};
  if (value.is_text) {
    value.texts = read_strings(stored, space, read, task);
    // netCDF-C writes an empty text as a null dataspace.
    if (H5Sget_simple_extent_type(space) == H5S_NULL) {
      value.texts = {""};
      value.is_list = false;
    }
  } else {
    const MemoryType memory = numbers_type(stored, task);
    const std::size_t size = H5Tget_size(memory.datatype);
    value.type = memory.dtype.type;
    value.is_list = value.is_list || !memory.dtype.shape.empty();
    value.bytes.resize(bounded_count(space, size, task) * size);
    if (!value.bytes.empty()) task.check(read(memory.datatype, value.bytes.data()));
    if (value.type == Type::b8) {
      for (char& truth : value.bytes) truth = static_cast<char>(truth != 0);
    }
  }
  return Internals::make<Attribute>(std::move(value));
}

Attributes read_attributes(hid_t object, const Task& owner) {
  Attributes found;
  for (const std::string& key : attribute_keys(object, owner)) {
    if (!key.empty() && holds_numbers_or_text(object, key, owner))
      found[key] = read_attribute(object, key, owner);
  }
  return found;
}

Attributes read_cf_attributes(hid_t object, const Task& owner) {
  Attributes found;
  for (const std::string& key : attribute_keys(object, owner)) {
    // xarray marks its booleans with "dtype".
    if (is_cf_coding(key) || (key == "dtype" && holds_numbers_or_text(object, key, owner)))
      found[key] = read_attribute(object, key, owner);
  }
  return found;
}

void write_attributes(hid_t object, const Attributes& attributes, const Task& owner) {
  // Each is tried under another name first. Renaming that one would do, but HDF5's H5Arename can
  // damage the index of a NetCDF-4 file's attributes.
  constexpr const char* trial = ".weft-trial";
  for (const auto& [key, value] : attributes) {
    const Task task = attribute_task("write", key, owner);
    if (key.empty() || key.find('\0') != key.npos || key.size() > 1024)
      task.refuse("its name must have 1 to 1,024 bytes, and no null character");
    create_attribute(object, trial, value, task);
    task.check(H5Adelete(object, trial));
  }
  for (const auto& [key, value] : attributes) {
    const Task task = attribute_task("write", key, owner);
    if (task.check(H5Aexists(object, key.c_str())) > 0) task.check(H5Adelete(object, key.c_str()));
    create_attribute(object, key, value, task);
  }
}

std::int64_t space_for(const Attributes& attributes) {
  std::size_t bytes = 0;
  for (const auto& [key, attribute] : attributes) {
    const AttributeValue& value = Internals::state(attribute);
    bytes += key.size() + value.bytes.size() + 256;
    for (const std::string& string : value.texts) bytes += string.size() + 64;
  }
  // Each is written twice.
  return static_cast<std::int64_t>(2 * bytes);
}

}  // namespace weft::detail::h5
