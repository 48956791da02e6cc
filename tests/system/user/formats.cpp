// Uses the optional parts for HDF5 and NetCDF.
#include <iostream>
#include <weft/hdf5.hpp>
#include <weft/netcdf.hpp>
#include <weft/weft.hpp>

int main() try {
  using namespace weft;
  const Array<float> x = array<float>({1, 2, 3});
  hdf5::save("x.h5", "x", x);
  std::cout << "hdf5 " << hdf5::load<float>("x.h5", "x") << '\n';
  netcdf::save("x.nc", "x", x, {"position"});
  std::cout << "netcdf " << netcdf::load<float>("x.nc", "x") << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
