// What the fuzzers share.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "support/file.hpp"
#include "support/tally.hpp"
#include "support/text.hpp"

namespace fuzzing {

using namespace weft;
using namespace weft::detail;

/// Each fuzzer defines it. Any exception that leaves it is a finding.
void try_input(std::string_view input);

/// A fuzzer sets this if a valid input can need a kernel.
inline bool may_compile = false;

inline void require(bool holds, std::string_view property) {
  if (holds) return;
  std::fputs(text("This does not hold: {}\n", property).c_str(), stderr);
  std::abort();
}

/// A message is one short line that a terminal can show, whatever the input was.
inline void require_readable(const Error& error) {
  const std::string_view message = error.what();
  require(message.size() < 2000, "a message is short");
  require(std::ranges::all_of(message, [](char c) { return c >= ' ' && c <= '~'; }),
          "a message is printable");
}

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents) { file_.write(contents); }
  std::string path() const { return text("/proc/self/fd/{}", file_.descriptor()); }

 private:
  File file_{memfd_create("input", MFD_CLOEXEC), "input"};
};

}  // namespace fuzzing

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name for it
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  fuzzing::try_input({reinterpret_cast<const char*>(bytes), size});
  fuzzing::require(fuzzing::may_compile || weft::detail::tally.compiles == 0,
                   "no kernel is compiled");
  return 0;
}
