// Four-momenta as elements: a kernel makes them, `map` boosts them, and `reduce` adds them up.
#include <iostream>
#include <weft/weft.hpp>

using namespace weft;

template <class T>
struct Momentum {
  T e, x, y, z;
};

// Ordinary templates work on both plain numbers and Vals.
template <class T>
Momentum<T> operator+(const Momentum<T>& a, const Momentum<T>& b) {
  return {a.e + b.e, a.x + b.x, a.y + b.y, a.z + b.z};
}

template <class T>
T mass_squared(const Momentum<T>& p) {
  return p.e * p.e - p.x * p.x - p.y * p.y - p.z * p.z;
}

int main() try {
  constexpr int count = 1000;
  const auto on_a_ring = kernel("ring", [](Item it, Ref<Momentum<float>> out, Val<float> mass) {
    const Val<float> angle = cast<float>(it.index(0)) * (6.2831853 / count);
    out(it.index(0)) = Momentum<Val<float>>{sqrt(1 + mass * mass), cos(angle), sin(angle), 0};
  });
  Array<Momentum<float>> momenta = empty<Momentum<float>>({count});
  on_a_ring.launch({count}, momenta, 0.75);

  momenta = map(
      [](auto p) {
        return decltype(p){1.25 * p.e - 0.75 * p.z, p.x, p.y, 1.25 * p.z - 0.75 * p.e};
      },
      momenta);

  const float drift =
      max(abs(map([](auto p) { return sqrt(mass_squared(p)); }, momenta) - 0.75)).item();
  const Momentum<float> total =
      reduce(momenta, Momentum<float>{}, [](auto a, auto b) { return a + b; }).item();
  std::cout << "first two: " << momenta(range(2))
            << "\nenergies: " << field(momenta, &Momentum<float>::e)(range(2))
            << "\ntotal energy: " << total.e << "\nchange of mass: " << drift << '\n';
  return drift < 1e-5 && std::abs(total.e - 1.5625 * count) < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
