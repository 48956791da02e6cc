// The input chooses a valid HDF5 file: its datatypes, shape, chunks and attributes. It also chooses
// a request. That is refused, or gives the elements that a plain loop picks from the whole dataset.
//
// Damaged files are left out, as they would only test HDF5's parser.
#include <hdf5.h>
#include <unistd.h>

#include <filesystem>

#include "hdf5/library.hpp"
#include "slicing.hpp"
#include "weft/hdf5.hpp"

namespace fuzzing {
namespace {

using h5::Id;

Id some_number(Chooser& choose) {
  Id type(H5Tcopy(choose.among({H5T_IEEE_F32LE, H5T_IEEE_F64LE, H5T_STD_I8LE, H5T_STD_U8LE,
                                H5T_STD_I16LE, H5T_STD_U16LE, H5T_STD_I32LE, H5T_STD_I64LE,
                                H5T_STD_U64LE, H5T_STD_B16LE, H5T_NATIVE_LDOUBLE})));
  if (H5Tget_class(type) == H5T_INTEGER && choose.below(4) == 3)
    H5Tset_size(type, 1 + choose.below(10));
  if (H5Tequal(type, H5T_IEEE_F32LE) > 0 && choose.below(2) == 1) {
    const int fraction = 7 + choose.below(4);
    H5Tset_fields(type, 15, fraction, 15 - fraction, 0, fraction);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, choose.among({15, 127, 31}));
  }
  H5Tset_order(type, choose.among({H5T_ORDER_LE, H5T_ORDER_BE}));
  return type;
}

Id some_datatype(Chooser& choose, int depth = 0) {
  const int kind = choose.below(depth < 3 ? 9 : 6);
  if (kind < 4) return some_number(choose);
  if (kind == 4) {
    Id type(H5Tenum_create(choose.among({H5T_STD_I8LE, H5T_STD_U16BE})));
    for (const std::int16_t value : {0, 1})
      H5Tenum_insert(type, value == 0 ? "FALSE" : choose.among({"TRUE", "other"}), &value);
    return type;
  }
  if (kind == 5) {
    Id type(H5Tcopy(H5T_C_S1));
    H5Tset_size(type, 1 + choose.below(6));
    H5Tset_strpad(type, choose.among({H5T_STR_NULLTERM, H5T_STR_NULLPAD, H5T_STR_SPACEPAD}));
    return type;
  }
  if (kind == 6) {
    const std::vector<hsize_t> extents = choose.extents<hsize_t>(1 + choose.below(2), 1, 3);
    return Id(H5Tarray_create2(some_datatype(choose, depth + 1), extents.size(), extents.data()));
  }
  Id type(H5Tcreate(H5T_COMPOUND, 1));
  std::size_t end = 0;
  for (const char* const name : {choose.among({"r", "imag", "x"}), choose.among({"i", "real"})}) {
    const Id field = some_datatype(choose, depth + 1);
    const std::size_t offset = end + choose.below(3);
    end = offset + H5Tget_size(field);
    H5Tset_size(type, end);
    H5Tinsert(type, name, offset, field);
  }
  return type;
}

Id some_dataspace(Chooser& choose, int most_axes, int longest) {
  if (choose.below(16) == 15) return Id(H5Screate(H5S_NULL));
  const std::vector<hsize_t> extents =
      choose.extents<hsize_t>(choose.below(most_axes + 1), 0, longest);
  const std::vector<hsize_t> limits(extents.size(), H5S_UNLIMITED);
  return Id(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), limits.data()));
}

void write_some_file(Chooser& choose, const std::string& path) {
  const Id file(H5Fcreate(path.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT));
  const auto elements = [&](hid_t type, hid_t space) {
    return choose.bytes(H5Tget_size(type) * H5Sget_simple_extent_npoints(space));
  };
  const Id type = some_datatype(choose), space = some_dataspace(choose, 3, 5);
  const Id properties(H5Pcreate(H5P_DATASET_CREATE));
  if (const int rank = H5Sget_simple_extent_ndims(space); rank > 0)
    H5Pset_chunk(properties, rank, choose.extents<hsize_t>(rank, 2, 6).data());
  const Id dataset(H5Dcreate2(file, "u", type, space, H5P_DEFAULT, properties, H5P_DEFAULT));
  require(dataset.is_valid(), "the file can be made");
  H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements(type, space).data());

  for (const char* const key :
       {"scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "dtype"}) {
    if (choose.below(4) != 3) continue;
    const Id its_type = some_datatype(choose, 2), its_space = some_dataspace(choose, 1, 2);
    const Id attribute(H5Acreate2(dataset, key, its_type, its_space, H5P_DEFAULT, H5P_DEFAULT));
    H5Awrite(attribute, its_type, elements(its_type, its_space).data());
  }
}

struct Row {
  double x;
  std::array<std::int64_t, 2> i;
};

}  // namespace

void try_input(std::string_view input) {
  Chooser choose(input);
  const auto number = static_cast<Type>(choose.below(type_count + 1));
  SliceRequest request{{}, request_for<Row>(cpu())};
  if (number <= Type::c128) request.request = {number, dtype_of(number), cpu()};
  request.request.conversion = choose.among({Conversion::cast, Conversion::widen});
  const std::vector<Subscript> subscripts = some_subscripts(choose);

  // HDF5 cannot open a `MemoryFile`, whose link leads to no real path.
  const std::string path = std::filesystem::temp_directory_path() / text("weft-{}.h5", getpid());
  std::filesystem::remove(path);
  write_some_file(choose, path);
  allow_refusal([&] {
    const Tensor whole = h5::load(path, "u", request, true);
    request.subscripts = subscripts;
    const Tensor slice = h5::load(path, "u", request, true);
    require_slice(slice, whole, slice_map(whole.layout.shape, subscripts));
  });
  allow_refusal([&] {
    const std::unique_ptr<EntryReader> file = open_hdf5(path);
    if (!file->text("u")) file->describe("u");
  });
  allow_refusal([&] {
    for (const auto& [key, value] : hdf5::attributes(path, "u")) value.as<std::vector<int>>();
  });
  require(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE | H5F_OBJ_DATASET) == 0, "all is closed");
  std::filesystem::remove(path);
}

}  // namespace fuzzing
