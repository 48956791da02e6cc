// Uses each of the libraries that the core links: libzip, zlib and libpng.
#include <iostream>
#include <weft/weft.hpp>

int main() try {
  using namespace weft;
  const std::vector<Array<float>> saved{array<float>({1, 2, 3, 4})};
  save("tree.npz", saved);
  const Array<float> loaded = load_tree<std::vector<Array<float>>>("tree.npz").at(0);
  save_picture("picture.png", reshape(loaded, {2, 2}));
  std::cout << "npz " << loaded << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
