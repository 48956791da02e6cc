// `weft-show`, which `weft show` runs for a file that needs the library of HDF5 or NetCDF.
#include "show.hpp"
#include "weft/core/error.hpp"

#ifdef WEFT_HAS_HDF5
#include "weft/hdf5.hpp"
#endif
#ifdef WEFT_HAS_NETCDF
#include "weft/netcdf.hpp"
#endif

int main(int argc, char** argv) {
  using namespace weft::show;
  return reporting_errors([&]() -> int {
    Options options;
    if (argc != 1 + std::ssize(options.words()))
      throw weft::Error("weft-show is not run directly. Run weft show FILE.");
    for (std::string* word : options.words()) *word = *++argv;
    const Format format = format_of(options.file);
#ifdef WEFT_HAS_HDF5
    if (format == Format::hdf5)
      return show_entries(*weft::detail::open_hdf5(options.file), options);
#endif
#ifdef WEFT_HAS_NETCDF
    if (format == Format::netcdf)
      return show_entries(*weft::detail::open_netcdf(options.file), options);
#endif
    refuse_absent_part(options.file, format);
  });
}
