// Bodies on a ring attract each other. Leapfrog steps must conserve their energy.
#include <iostream>
#include <weft/weft.hpp>

using namespace weft;

template <class T>
struct Body {
  T x, y, vx, vy;
};

int main() try {
  constexpr int count = 200;
  constexpr float softening = 0.01F, dt = 0.002F;
  using Index = Val<std::int64_t>;

  const auto kick = kernel("kick", [](Item it, Ref<Body<float>> bodies, Ref<const float> xs,
                                      Ref<const float> ys, Val<float> time) {
    const Index i = it.index(0);
    Val<float> ax, ay;
    loop(0, xs.size(), [&](const Index& j) {
      const Val<float> dx = xs(j) - xs(i), dy = ys(j) - ys(i);
      const Val<float> nearness = rsqrt(dx * dx + dy * dy + softening);
      const Val<float> pull = nearness * nearness * nearness / count;
      ax += pull * dx;
      ay += pull * dy;
    });
    field(bodies(i), &Body<float>::vx) += time * ax;
    field(bodies(i), &Body<float>::vy) += time * ay;
  });
  const auto drift = [](auto b) {
    return decltype(b){b.x + dt * b.vx, b.y + dt * b.vy, b.vx, b.vy};
  };

  const auto start = [](auto angle) {
    return Body<Val<float>>{cos(angle), 0.5 * sin(angle), -0.3 * sin(angle), 0.3 * cos(angle)};
  };
  Array<Body<float>> bodies = map(start, linspace<float>(0, 6.2831853, count, false));
  const View<float> x = field(bodies, &Body<float>::x), y = field(bodies, &Body<float>::y);
  const auto energy = [&] {
    const auto distance =
        sqrt(square(x - x(all(), newaxis)) + square(y - y(all(), newaxis)) + softening);
    return mean(map([](auto b) { return b.vx * b.vx + b.vy * b.vy; }, bodies)).item() / 2 -
           mean(1 / distance).item() / 2;
  };

  const float before = energy();
  for (int step = 0; step < 100; ++step) {
    kick.launch({count}, bodies, x, y, dt / 2);
    bodies = map(drift, bodies);
    kick.launch({count}, bodies, x, y, dt / 2);
  }
  const float moved = 1 - x(0).item();
  std::cout << "energy " << before << ", then " << energy() << "; the first body fell " << moved
            << '\n';
  return std::abs(energy() - before) < 1e-5 && moved > 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
