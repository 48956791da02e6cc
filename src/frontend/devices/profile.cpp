// The Profile scope.
#include "weft/profile.hpp"

#include <cmath>

#include "device/runtime/profiler.hpp"
#include "support/file.hpp"

namespace weft {

double Profile::Row::gigabytes_per_second() const {
  return bytes < 0 || seconds <= 0 ? NAN : static_cast<double>(bytes) / seconds / 1e9;
}

Profile::Profile() : log_(detail::start_profile()) {}
Profile::~Profile() { stop(); }
void Profile::stop() { detail::stop_profile(*log_); }

std::vector<Profile::Row> Profile::rows() const { return detail::settled(*log_, false).rows(); }
std::string Profile::table() const { return detail::settled(*log_, false).table(); }

void Profile::save(const std::string& path) const {
  detail::write_file(path, detail::settled(*log_, true).trace_json());
}

}  // namespace weft
