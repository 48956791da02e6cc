// The measurements of one profile, in bounded memory, and their output as rows, text and JSON.
#pragma once

#include <chrono>
#include <map>

#include "weft/profile.hpp"

namespace weft::detail {

inline constexpr std::int64_t unknown_bytes = -1;

/// One piece of work that a device has finished.
struct TimedWork {
  std::string name;
  Device device;
  std::uint32_t track = 0;  ///< the stream's number; on the CPU, the thread's
  std::int64_t bytes = unknown_bytes;
  std::chrono::steady_clock::time_point start = {};
  double seconds = 0;
};

struct ProfileLog {
  /// These bound a long run's memory. Further names share a row, and further slices are dropped.
  static constexpr std::size_t max_rows = 4096;
  static constexpr std::size_t max_slices = 250000;

  struct Slice {
    std::uint32_t row;
    std::uint32_t track;
    std::int64_t bytes;
    std::int64_t start;  ///< in nanoseconds from `origin`
    std::int64_t nanoseconds;
  };

  void add(const TimedWork& work);

  std::vector<Profile::Row> rows() const;
  std::string table() const;
  std::string trace_json() const;

  std::chrono::steady_clock::time_point origin = std::chrono::steady_clock::now();
  std::vector<Profile::Row> totals;
  /// Indices in `totals` by name, one for each device.
  std::multimap<std::string, std::uint32_t> places;
  std::vector<Slice> slices;
  std::int64_t dropped = 0;  ///< counted in the totals, but left out of the slices
  std::int64_t lost = 0;     ///< in neither, because the device failed to time them
};

}  // namespace weft::detail
