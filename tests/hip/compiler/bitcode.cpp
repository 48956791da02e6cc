// hip_bitcode OPTION... <SOURCE >BITCODE: one call of hipRTC, in a process of its own. It serves a
// hipRTC that needs a newer C library than that of the program under test.
#include <iostream>
#include <iterator>

#include "real_rtc.hpp"

int main(int argc, char** argv) {
  stand_in::RealProgram program({std::istreambuf_iterator<char>(std::cin), {}});
  if (!program.compile({argv + 1, argv + argc})) {
    std::cerr << program.log();
    return 1;
  }
  std::cout << program.bitcode();
}
