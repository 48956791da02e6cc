// What the parts of the stand-in for ROCm share. docs/testing.md describes it.
//
// Each call is held to the rules in ROCm's documentation, and a breach aborts the process. Work on
// a stream is held back until something waits for it, so a missing wait shows every time.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>

#define REQUIRE(condition) ((condition) ? void() : stand_in::breach(__FILE__, __LINE__, #condition))

namespace stand_in {

[[noreturn]] inline void breach(const char* file, int line, const char* rule) {
  std::fprintf(stderr, "HIP stand-in: %s:%d requires %s\n", file, line, rule);
  std::abort();
}

/// One of the variables that scripts/on-hip sets.
inline const char* variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) breach(__FILE__, __LINE__, name);
  return value;
}

struct Stream;

/// The major version of ROCm whose behaviour is followed: 6 or 7.
int rocm_version();

/// The device that is current on this thread.
int current_device();

/// Whether the device can reach all of the range now.
bool holds(const void* address, std::size_t bytes, int device);

/// Queues work on a stream of the current device. The work runs when something waits for it, with
/// every other thread kept out of the runtime.
void enqueue(Stream* stream, std::function<void()> work);

/// Prints the line if a test has asked for that by `stand_in_log`.
void log(const std::string& line);

}  // namespace stand_in
