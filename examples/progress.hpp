// A progress bar for a long loop.
#pragma once

#include <unistd.h>

#include <iostream>
#include <string>
#include <weft/device.hpp>

namespace demo {

/// Calls `body` with 0 to `count - 1`. If standard error is a terminal, it shows a bar meanwhile.
template <class Body>
void with_progress(const std::string& label, int count, const Body& body) {
  constexpr int width = 40;
  const bool is_shown = isatty(STDERR_FILENO) != 0;
  for (int done = 0; done < count; ++done) {
    if (is_shown) {
      const std::string bar(width * done / count, '#');
      std::cerr << label << " [" << bar << std::string(width - bar.size(), '.') << "] " << done
                << '/' << count << '\r';
    }
    body(done);
    if (is_shown) weft::synchronize();  // so that the bar counts finished work, not queued work
  }
  if (is_shown) std::cerr << "\033[K";
}

}  // namespace demo
