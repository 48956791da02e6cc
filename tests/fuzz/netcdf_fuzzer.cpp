// The input chooses a valid NetCDF file, a slice, and where to cut the file short. The slice has
// the elements that a plain loop picks from the whole variable, and a cut file gives those or an
// error.
//
// Other damage is left out, as it would only test netCDF-C's parser.
#include <netcdf.h>
#include <unistd.h>

#include <filesystem>

#include "slicing.hpp"
#include "weft/netcdf.hpp"

namespace fuzzing {
namespace {

/// The library refuses some choices, such as a type that the format lacks. Those are left out.
void write_some_file(Chooser& choose, const std::string& path) {
  const int format = choose.among({0, NC_64BIT_OFFSET, NC_64BIT_DATA, NC_NETCDF4});
  const auto some_type = [&] { return NC_BYTE + choose.below(NC_UINT64); };
  int file = -1;
  require(nc_create(path.c_str(), format, &file) == NC_NOERR, "the file is created");
  std::vector<std::size_t> extents = choose.extents<std::size_t>(choose.below(4), 1, 5);
  std::vector<int> axes(extents.size());
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const bool is_unlimited = (axis == 0 || format == NC_NETCDF4) && choose.below(2) == 1;
    nc_def_dim(file, text("d{}", axis).c_str(), is_unlimited ? 0 : extents[axis], &axes[axis]);
  }
  int id = 0;
  for (const char* name : {"u", "v"})
    nc_def_var(file, name, some_type(), static_cast<int>(axes.size()), axes.data(), &id);
  for (const char* key : {"scale_factor", "add_offset", "_FillValue", "missing_value"}) {
    if (choose.below(4) == 3)
      nc_put_att(file, 0, key, some_type(), 1 + choose.below(2), choose.bytes(16).data());
  }
  nc_enddef(file);
  const std::vector<std::size_t> start(axes.size());
  for (const int variable : {1, 0}) {
    nc_put_vara(file, variable, start.data(), extents.data(), choose.bytes(1000).data());
    for (std::size_t& extent : extents) extent -= choose.below(4) / 3;
  }
  nc_close(file);
}

template <class... Subscripts>
Tensor load_u(const std::string& path, const Subscripts&... subscripts) {
  const Array<double> loaded = weft::netcdf::load_as<double>(path, "u", subscripts..., cpu());
  return Internals::state(loaded);
}

}  // namespace

void try_input(std::string_view input) {
  Chooser choose(input);
  std::vector<Subscript> s = some_subscripts(choose);
  s.resize(4, newaxis);
  const std::string path = std::filesystem::temp_directory_path() / text("weft-{}.nc", getpid());
  const std::uintmax_t cut = choose.among({0, 0, 0, 1, 2, 3, 4, 7, 12});
  write_some_file(choose, path);
  allow_refusal([&] {
    const Tensor whole = load_u(path);
    std::filesystem::resize_file(path, std::filesystem::file_size(path) - cut);
    const Tensor slice = load_u(path, s[0], s[1], s[2], s[3]);
    require_slice(slice, whole, slice_map(whole.layout.shape, s));
  });
  std::filesystem::remove(path);
}

}  // namespace fuzzing
