// hip_to_host OPTION... <SOURCE >OBJECT: compiles one kernel in a process of its own. It serves a
// hipRTC that needs a newer C library than that of the program under test.
#include <iostream>
#include <iterator>

#include "host_object.hpp"

int main(int argc, char** argv) try {
  stand_in::RealProgram program({std::istreambuf_iterator<char>(std::cin), {}});
  std::cout << stand_in::host_object(program, {argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
