// What a user does with Weft. It is compiled as a plugin's code would be, with hidden visibility.
#include <iostream>
#include <weft/weft.hpp>

using namespace weft;

namespace {

struct Scaled {
  Array<float> values;
  int factor;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] void job() {
  const Array<float> x = cast<float>(arange(100));
  const Array<float> odd = 2 * x + 1;
  std::cout << "formula " << odd(99).item() << '\n';
  std::cout << "reduction " << sum(odd).item() << '\n';

  Array<float> squares = empty<float>({100});
  kernel([](Item it, Ref<const float> in, Ref<float> out) {
    out(it.index(0)) = in(it.index(0)) * in(it.index(0));
  }).launch({100}, x, squares);
  std::cout << "kernel " << sum(squares).item() << '\n';

  auto step = jit([](Scaled& state) { state.values *= state.factor; });
  Scaled state{x, 3};
  step(state);
  step(state);
  std::cout << "jit " << max(state.values).item() << '\n';

  try {
    const Array<float> wrong = x + x(range(3));
  } catch (const ShapeError&) {
    std::cout << "caught ShapeError" << std::endl;
  }
}

[[gnu::visibility("default")]] void read_beyond_the_end() { zeros<int>({3})(3).item(); }
