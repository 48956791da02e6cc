// Silences HDF5, and words its errors.
#include "hdf5/library.hpp"

#include "io/transfer.hpp"
#include "support/text.hpp"

namespace weft::detail::h5 {

Session::Session() {
  // A handler that was set through HDF5 1.6's interface could not be put back.
  unsigned is_current_interface = 0;
  H5Eauto_is_v2(H5E_DEFAULT, &is_current_interface);
  if (is_current_interface != 0) H5Eget_auto2(H5E_DEFAULT, &old_handler_, &old_handler_data_);
  if (old_handler_ != nullptr) H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Session::~Session() {
  if (old_handler_ != nullptr) H5Eset_auto2(H5E_DEFAULT, old_handler_, old_handler_data_);
}

std::string last_failure() {
  const char* innermost = "no cause is given";
  const auto note = [](unsigned /*depth*/, const H5E_error2_t* error, void* message) -> herr_t {
    if (error->desc != nullptr) *static_cast<const char**>(message) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, note, &innermost);
  return innermost;
}

void Task::fail(const std::string& failure) const {
  // For a failed system call, HDF5 buries the system's message among times and addresses.
  constexpr std::string_view marker = "error message = '";
  if (std::size_t start = failure.find(marker); start != std::string::npos) {
    start += marker.size();
    refuse(failure.substr(start, failure.find('\'', start) - start));
  }
  if (failure.find("version number") != std::string::npos) {
    refuse(
        text("it was written in a format that HDF5 {}.{} does not know, or is damaged. Build "
             "Weft with a newer HDF5, or write it with an older one's format (h5py's libver)",
             H5_VERS_MAJOR, H5_VERS_MINOR));
  }
  refuse(text("HDF5 reports {}. The file may be damaged", excerpt(failure, 200)));
}

void Task::refuse(const std::string& cause) const {
  throw IoError(text("cannot {} {}: {}.", verb, label, cause));
}

Task task_for(const char* verb, const std::string& path, const std::string& name) {
  return {verb,
          name.empty() ? text("\"{}\"", path) : text("{} in \"{}\"", quoted_name(name), path)};
}

}  // namespace weft::detail::h5
