// Chooses between .npy and .npz: by a file's name to save it, and by its content to load it.
// For other formats, it names the call that handles them.
#include <algorithm>
#include <filesystem>

#include "io/npz.hpp"
#include "support/text.hpp"
#include "weft/io.hpp"

namespace weft::detail {
namespace {

struct OtherExtensions {
  std::string_view extensions;
  const char* format;
  const char* cure;
};

constexpr const char* use_numpy_name = "End the name in .npy or .npz";
constexpr OtherExtensions other_extensions[] = {
    {".nc .nc4 .cdf .netcdf", "a NetCDF file", "Call weft::netcdf::save, from <weft/netcdf.hpp>"},
    {".h5 .hdf5 .hdf .he5", "an HDF5 file", "Call weft::hdf5::save, from <weft/hdf5.hpp>"},
    {".png", "a picture", "Call save_picture"},
    {".jpg .jpeg .tif .tiff .gif .bmp .webp .pgm .ppm .exr .svg .pdf", "a picture",
     "Call save_picture, with a name that ends in .png"},
    {".mtx", "a Matrix Market file", use_numpy_name},
    {".gz .bz2 .xz .zst .tar .tgz", "a compressed or tar file", use_numpy_name},
    {".txt .csv .tsv .json .xml .yaml .yml", "a text file", use_numpy_name},
    {".mat .pkl .pickle .pt .pth .safetensors .parquet .xlsx .fits .vtk .vti .vtu .nii .grib .zarr "
     ".wav",
     "another program's format", use_numpy_name},
};

struct OtherContent {
  std::string_view start;
  const char* cause;
};

constexpr const char* is_pickle =
    "it is a Python pickle, as pickle.dump and older versions of torch.save write. Weft never "
    "loads one, as it can run code. In Python, save the arrays with numpy.savez";
constexpr const char* is_netcdf =
    "it is a NetCDF file. Call weft::netcdf::load, from <weft/netcdf.hpp>";
constexpr OtherContent other_contents[] = {
    {"\x89HDF\r\n",
     "it is an HDF5 or NetCDF-4 file. Call weft::hdf5::load, from <weft/hdf5.hpp>, "
     "or weft::netcdf::load, from <weft/netcdf.hpp>"},
    {"CDF\1", is_netcdf},
    {"CDF\2", is_netcdf},
    {"CDF\5", is_netcdf},
    {"MATLAB 7.3", "it is a MATLAB file in HDF5. Call weft::hdf5::load, from <weft/hdf5.hpp>"},
    {"MATLAB", "it is a MATLAB file. In Python, pass it through scipy.io.loadmat and numpy.savez"},
    {"\x1f\x8b",
     "it is compressed with gzip. Call sparse::mmread if it is a .mtx.gz, and "
     "otherwise gunzip it first"},
    {"%%MatrixMarket", "it is a Matrix Market file. Call sparse::mmread"},
    {"\x80\2", is_pickle},
    {"\x80\3", is_pickle},
    {"\x80\4", is_pickle},
    {"\x80\5", is_pickle},
    {"cnumpy", is_pickle},
    {"(dp", is_pickle},
    {"(lp", is_pickle},
    {"version https://git-lfs",
     "it is a Git LFS pointer, which stands in for the data. Run \"git lfs pull\" to get them"},
    {"\x89PNG", "it is a PNG picture, which Weft writes but does not read"},
    {"\xff\xd8\xff", "it is a JPEG picture, which Weft does not read"},
    {"<!DOCTYPE", "it is a web page, perhaps from a download that failed"},
    {"\xef\xbf\xbdNUMPY", "it is a .npy file that was damaged by being copied as text"},
};

/// In lower case. A name such as ".npz" is all extension.
std::string extension_of(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  std::string extension = name.substr(std::min(name.rfind('.'), name.size()));
  for (char& letter : extension)
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  return extension;
}

void refuse_other_extension(const std::string& path) {
  const std::string extension = extension_of(path);
  for (const OtherExtensions& other : other_extensions) {
    if (std::ranges::count(split(other.extensions, ' '), extension) == 0) continue;
    throw IoError(text("cannot save \"{}\": {} stands for {}, and save writes NumPy's files. {}.",
                       path, extension, other.format, other.cure));
  }
}

}  // namespace

void save_array(const std::string& path, const Formula& values, Dtype dtype) {
  refuse_other_extension(path);
  const Entry entry = array_entry(unnamed_entry, values, std::move(dtype));
  const std::string extension = extension_of(path);
  if (extension == ".npz" || extension == ".zip") save_npz(path, {entry});
  else save_npy(path, entry);
}

void save_entries(const std::string& path, const std::vector<Entry>& entries) {
  refuse_other_extension(path);
  if (extension_of(path) != ".npy") return save_npz(path, entries);
  if (entries.size() == 1 && entries[0].name == unnamed_entry) return save_npy(path, entries[0]);
  throw IoError(
      text("cannot save \"{}\": a .npy file holds one array, with no name. End the name in .npz, "
           "which holds any tree.",
           path));
}

std::unique_ptr<EntryReader> open_entries(const std::string& path) {
  std::unique_ptr<File> file(new File(File::open_to_read(path)));
  const std::string start = file->read(std::min<std::int64_t>(file->size(), 32));
  if (start.starts_with("PK")) return open_npz(*file, path);
  if (start.starts_with(npy_magic)) return open_npy(std::move(file), path);
  const std::string label = text("\"{}\"", path);
  if (start.empty()) refuse_to_load(label, "the file is empty");
  for (const OtherContent& other : other_contents)
    if (start.starts_with(other.start)) refuse_to_load(label, other.cause);
  refuse_to_load(label, text("it does not begin as a .npy or .npz file does, but with {}",
                             excerpt(start, 16)));
}

}  // namespace weft::detail
