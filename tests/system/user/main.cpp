// Runs the job, which may be in another library, and looks at Weft's state and types from outside
// it.
#include <cstdio>
#include <typeinfo>
#include <weft/core/error.hpp>
#include <weft/device.hpp>

extern "C" void job();
void read_beyond_the_end();

int main() {
  job();
  if (weft::counters().launches > 0) std::puts("counted");
  try {
    read_beyond_the_end();
  } catch (const weft::Error& error) {
    if (typeid(error) == typeid(weft::IndexError)) std::puts("caught IndexError");
  }
}
