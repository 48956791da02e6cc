// Adds up timed work, and writes it out. No number here depends on the locale.
#include "device/runtime/profile_log.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Bytes beyond ASCII are escaped one by one, so that no name can make the text invalid.
std::string json_string(std::string_view name) {
  std::string quoted = "\"";
  for (const unsigned char letter : name) {
    if (letter < ' ' || letter > '~' || letter == '"' || letter == '\\')
      quoted += text("\\u{:04x}", static_cast<unsigned>(letter));
    else quoted += static_cast<char>(letter);
  }
  return quoted + '"';
}

std::string traffic_json(const Profile::Row& row) {
  const double rate = row.gigabytes_per_second();
  return (row.bytes < 0 ? "" : text(R"(,"bytes":{})", row.bytes)) +
         (std::isnan(rate) ? "" : text(R"(,"GB/s":{:.4g})", rate));
}

std::string microseconds(std::int64_t nanoseconds) {
  return text("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

}  // namespace

void ProfileLog::add(const TimedWork& work) {
  const auto find = [&](const std::string& name, std::size_t limit) {
    for (auto [next, end] = places.equal_range(name); next != end; ++next) {
      if (totals[next->second].device == work.device) return next;
    }
    if (totals.size() >= limit) return places.end();
    totals.push_back({name, work.device});
    return places.emplace(name, totals.size() - 1);
  };
  auto place = find(work.name, max_rows);
  if (place == places.end()) place = find("(others)", SIZE_MAX);
  Profile::Row& row = totals[place->second];
  ++row.calls;
  row.seconds += work.seconds;
  row.bytes = row.bytes < 0 || work.bytes < 0 ? unknown_bytes : row.bytes + work.bytes;
  if (slices.size() == max_slices) {
    ++dropped;
    return;
  }
  slices.push_back({place->second, work.track, work.bytes,
                    std::chrono::nanoseconds(work.start - origin).count(),
                    std::llround(work.seconds * 1e9)});
}

std::vector<Profile::Row> ProfileLog::rows() const {
  std::vector<Profile::Row> sorted = totals;
  double seconds = 0;
  for (const Profile::Row& row : sorted) seconds += row.seconds;
  for (Profile::Row& row : sorted) row.share = seconds > 0 ? row.seconds / seconds : 0;
  std::ranges::stable_sort(sorted, std::greater(), &Profile::Row::seconds);
  return sorted;
}

std::string ProfileLog::table() const {
  std::size_t width = 6;
  for (const Profile::Row& row : totals) width = std::max(width, row.name.size());
  std::string lines = text("{:<{}}  {:<7} {:>9} {:>11} {:>11} {:>6} {:>8}\n", "kernel", width,
                           "device", "calls", "total ms", "mean us", "share", "GB/s");
  for (const Profile::Row& row : rows()) {
    const double rate = row.gigabytes_per_second();
    lines += text("{:<{}}  {:<7} {:>9} {:>11.3f} {:>11.1f} {:>5.1f}% {:>8}\n", row.name, width,
                  row.device.name(), row.calls, row.seconds * 1e3, row.mean_seconds() * 1e6,
                  row.share * 100, std::isnan(rate) ? "-" : text("{:.1f}", rate));
  }
  if (dropped > 0) {
    lines += text("The timeline holds the first {} calls; {} more are in this table only.\n",
                  max_slices, dropped);
  }
  if (lost > 0) lines += text("{} calls are missing, as their device failed to time them.\n", lost);
  return lines;
}

std::string ProfileLog::trace_json() const {
  struct Track {
    std::size_t number;
    std::int64_t end = 0;
  };
  const int process = getpid();
  std::map<std::pair<std::string, std::uint32_t>, Track> tracks;
  std::string json = text(
      R"({{"displayTimeUnit":"ns","traceEvents":[
{{"ph":"M","name":"process_name","pid":{},"args":{{"name":"Weft"}}}})",
      process);
  for (const Slice& slice : slices) {
    const Profile::Row& row = totals[slice.row];
    const auto [entry, is_new] =
        tracks.try_emplace({row.device.name(), slice.track}, Track{tracks.size() + 1});
    Track& track = entry->second;
    // Perfetto assumes that thread numbers are unique across processes.
    const std::string where = text(R"("pid":{},"tid":{})", process, process + track.number);
    if (is_new) {
      const std::string title = text("{} {} {}", row.device.name(),
                                     row.device.is_cpu() ? "thread" : "stream", slice.track);
      json += text(",\n{{\"ph\":\"M\",\"name\":\"thread_name\",{},\"args\":{{\"name\":{}}}}}",
                   where, json_string(title));
    }
    // The device's clock matches the host's only roughly, and a track's slices must not overlap.
    const std::int64_t start = std::max(slice.start, track.end);
    track.end = start + slice.nanoseconds;
    const std::string traffic = traffic_json(
        {{}, row.device, 1, static_cast<double>(slice.nanoseconds) / 1e9, 0, slice.bytes});
    json += text(",\n{{\"ph\":\"X\",\"name\":{},{},\"ts\":{},\"dur\":{},\"args\":{{{}}}}}",
                 json_string(row.name), where, microseconds(start), microseconds(slice.nanoseconds),
                 traffic.empty() ? "" : traffic.substr(1));
  }
  std::vector<std::string> kernels;
  for (const Profile::Row& row : rows()) {
    kernels.push_back(text(R"({{"name":{},"device":{},"calls":{},"seconds":{},"share":{}{}}})",
                           json_string(row.name), json_string(row.device.name()), row.calls,
                           row.seconds, row.share, traffic_json(row)));
  }
  return json + text("\n],\"dropped\":{},\"lost\":{},\"kernels\":[\n{}\n]}}\n", dropped, lost,
                     join(kernels, ",\n"));
}

}  // namespace weft::detail
