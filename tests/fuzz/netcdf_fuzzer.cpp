// The walk through a classic NetCDF header, which is all of that format that Weft parses itself.
// The HDF5 fuzzer covers the slicing and decoding that the two formats share.
#include "fuzzing.hpp"
#include "netcdf/classic_size.hpp"

namespace fuzzing {
namespace {

bool is_whole(std::string_view contents) {
  try {
    netcdf::check_classic_size(MemoryFile(contents).path(), std::ssize(contents), "input");
    return true;
  } catch (const IoError& error) {
    require_readable(error);
    return false;
  }
}

}  // namespace

void try_input(std::string_view input) {
  const bool is_accepted = is_whole(input);
  const bool is_start_accepted = is_whole(input.substr(0, input.size() * 3 / 4));
  require(is_accepted || !is_start_accepted, "a whole file stays whole when bytes are added");
}

}  // namespace fuzzing
