// The workloads that are whole programs. programs.py has the same ones, from the same start.
#include "denoise.hpp"
#include "measure.hpp"
#include "turbulence.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

struct Program {
  Array<float> result;  ///< already checked
  std::function<void()> run;
};

/// A hash of `i` between -0.5 and 0.5, which any language can reproduce exactly.
float speckle(Index i) {
  auto bits = static_cast<std::uint32_t>(i + 1);
  bits *= 2654435761U;
  bits = (bits ^ bits >> 15U) * 2246822519U;
  return static_cast<float>((bits ^ bits >> 13U) >> 8U) * 0x1p-24F - 0.5F;
}

Array<float> speckles(const Shape& shape) {
  Array<float> host = empty<float>(shape, cpu());
  float* values = host.data();
  for (Index i = 0; i < host.size(); ++i) values[i] = speckle(i);
  return host.to(default_device());
}

/// Denoises the last `side` rows and columns of the picture, as if they were the whole picture.
std::vector<double> denoised_corner(Index edge, Index side, int steps) {
  constexpr double step_size = demo::Denoising::step_size, weight = demo::Denoising::weight;
  const Index size = side * side, first = edge - side;
  std::vector<double> noisy(size), px(size), py(size);
  for (Index i = 0; i < size; ++i) noisy[i] = speckle((first + i / side) * edge + first + i % side);
  std::vector<double> u = noisy;
  for (int step = 0; step < steps; ++step) {
    for (Index i = 0; i < size; ++i) {
      const double gx = (i + 1) % side > 0 ? u[i + 1] - u[i] : 0;
      const double gy = i + side < size ? u[i + side] - u[i] : 0;
      const double shrink = 1 / (1 + step_size / weight * std::hypot(gx, gy));
      px[i] = (px[i] + step_size * gx) * shrink;
      py[i] = (py[i] + step_size * gy) * shrink;
    }
    for (Index i = 0; i < size; ++i)
      u[i] = noisy[i] + px[i] - (i % side > 0 ? px[i - 1] : 0) + py[i] -
             (i >= side ? py[i - side] : 0);
  }
  return u;
}

Program denoise(Index edge, int steps) {
  const auto run = jit([steps](const Array<float>& noisy) {
    demo::Denoising state = demo::start_denoising(noisy);
    repeat_n(
        steps, [&](demo::Denoising& now) { demo::denoising_step(noisy, now); }, state);
    return state.u;
  });
  Array<float> noisy = speckles({1, edge, edge});
  Array<float> clean = run(noisy)(0);
  // Information travels one pixel per step, so the corner's artificial border cannot reach these.
  constexpr Index checked = 16;
  const Index side = std::min(edge, checked + steps), skipped = side - checked;
  const std::vector<double> corner = denoised_corner(edge, side, steps);
  check(eval(clean(range(-checked, none), range(-checked, none))),
        [&](Index i) { return corner[(skipped + i / checked) * side + skipped + i % checked]; });
  return {std::move(clean), [run, noisy = std::move(noisy)] { run(noisy); }};
}

Program turbulence(Index edge, int steps) {
  const auto flow = std::make_shared<const demo::Flow>(static_cast<int>(edge));
  const auto run = jit([flow, steps](demo::Spectrum w) {
    repeat_n(
        steps, [&](demo::Spectrum& now) { flow->step(now); }, w);
    return w;
  });
  demo::Spectrum first = flow->stirred(speckles({edge, edge}));
  const demo::Spectrum last = run(first);
  // Only viscosity removes energy, and in two dimensions the rate of loss only decreases.
  const double loss = (flow->energy(first) - flow->energy(last)) / steps;
  if (!(loss > 0.95 * flow->dissipation(last) && loss < 1.05 * flow->dissipation(first)))
    throw Error("the flow does not lose the energy that viscosity takes");
  return {flow->vorticity(last), [run, first = std::move(first)] { run(first); }};
}

/// Minus the 7-point Laplacian, with zeros beyond the faces.
Expr<float> stiffness(const Array<float>& x) {
  const Expr<float> u = pad(x, {{1, 1}, {1, 1}, {1, 1}});
  const Range c = range(1, -1), low = range(none, -2), high = range(2, none);
  return 6 * x - (u(low, c, c) + u(high, c, c) + u(c, low, c) + u(c, high, c) + u(c, c, low) +
                  u(c, c, high));
}

struct Search {
  Array<float> x, residual, direction, squares;
};

void improve(Search& s) {
  const Array<float> image = stiffness(s.direction);
  const Array<float> length = s.squares / sum(s.direction * image);
  s.x += length * s.direction;
  s.residual -= length * image;
  const Array<float> squares = sum(square(s.residual));
  s.direction = s.residual + squares / s.squares * s.direction;
  s.squares = squares;
}

/// From a start at zero, each step leaves a residual that is orthogonal to the solution so far.
void check_solution(const std::vector<float>& x, Index edge) {
  double right = 0, left_over = 0, work = 0, slant = 0;
  for (Index i = 0; i < std::ssize(x); ++i) {
    const double b = speckle(i);
    double residual = b - 6.0 * x[i];
    for (const Index step : {Index{1}, edge, edge * edge}) {
      const Index position = i / step % edge;
      if (position > 0) residual += x[i - step];
      if (position < edge - 1) residual += x[i + step];
    }
    right += b * b;
    left_over += residual * residual;
    work += x[i] * b;
    slant += x[i] * residual;
  }
  if (!(left_over < 0.02 * right && std::abs(slant) < 1e-3 * work))
    throw Error("the residual is large, or not orthogonal to the solution");
}

Program conjugate_gradients(Index edge, int steps) {
  const auto run = jit([steps](const Array<float>& b) {
    Search search{zeros_like(b), b, b, sum(square(b))};
    repeat_n(steps, improve, search);
    return search.x;
  });
  Array<float> b = speckles({edge, edge, edge});
  Array<float> x = run(b);
  check_solution(x.to_vector(), edge);
  return {std::move(x), [run, b = std::move(b)] { run(b); }};
}

}  // namespace

void add_programs(const Options& options, std::vector<Workload>& table) {
  const auto add = [&](const std::string& name, Program (*make)(Index, int), Index edge) {
    const auto measure = [=] {
      const Program program =
          make(std::max<Index>(edge / options.shrink, 16), options.shrink > 1 ? 10 : 100);
      if (!options.results.empty()) save(options.results + "/" + name + ".npy", program.result);
      return microseconds_for_long(program.run);
    };
    // On a CPU the large ones take minutes.
    table.push_back({name, measure, !default_device().is_cpu()});
  };
  add("denoise_small", denoise, 256);
  add("denoise_large", denoise, 4096);
  add("turbulence_small", turbulence, 256);
  add("turbulence_large", turbulence, 4096);
  add("cg", conjugate_gradients, 256);
}

}  // namespace bench
