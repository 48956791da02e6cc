// Times tracing and planning for several kinds of graph, at sizes that grow tenfold. Each row has
// the kind, the microseconds per node at each size, and the ratio of the last to the first.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <ctime>
#include <weft/weft.hpp>

namespace {

using namespace weft;
using Values = Array<float>;

/// Measures this process's CPU time, which excludes a compiler that runs as another process.
double seconds_for(const std::function<void()>& call) {
  const std::clock_t start = std::clock();
  call();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

/// `explain` traces and plans, and runs nothing.
template <class Function, class... Arguments>
double seconds_to_plan(Function function, Arguments&&... arguments) {
  return seconds_for([&] { static_cast<void>(explain(function, arguments...)); });
}

double formula(const Values& x, int steps) {
  return seconds_for([&] {
    Expr<float> y = x(0);
    for (int step = 0; step < steps; ++step) y = y * 0.5 + x(0);
    static_cast<void>(eval(y));
  });
}

Values chained(const Values& x, int steps) {
  Values y = x(0);
  for (int step = 0; step < steps; ++step) y = y * y + 0.1;
  return y;
}

Values wide_sum(const Values& x, int steps) {
  Expr<float> total = x(0);
  for (int step = 0; step < steps; ++step) total = total + square(x(step));
  return total;
}

Values stencils(const Values& x, int steps) {
  Values u = x(0);
  for (int step = 0; step < steps; ++step) u += 0.1 * (roll(u, 1, 0) + roll(u, -1, 0) - 2 * u);
  return u;
}

Values reductions(const Values& x, int steps) {
  Values total = zeros<float>({});
  for (int step = 0; step < steps; ++step) total += sum(square(x(step)));
  return total;
}

Values updates(Values x, int steps) {
  for (int step = 1; step < steps; ++step) x(step) += x(step - 1);
  return x;
}

Values draws(const Values& x, int steps, random::Generator& generator) {
  Values y = x(0);
  for (int step = 0; step < steps; ++step) y += generator.uniform<float>(y.shape());
  return y;
}

std::vector<Values> results(const Values& x, int steps) {
  std::vector<Values> all;
  all.reserve(steps);
  for (int step = 0; step < steps; ++step) all.emplace_back(square(x(step)));
  return all;
}

Values gradient(const Values& x, int steps) {
  return grad([steps](const Values& y) { return sum(chained(y, steps)); })(x);
}

/// The backward sweep needs every step's values, so all of them are alive at once.
Values kept_values(const Values& x, int steps) {
  const auto loss = [steps](Values u) {
    for (int step = 0; step < steps; ++step) u = roll(u, 1) * u;
    return sum(u);
  };
  return grad(loss)(eval(x(0)));
}

Values stacked(const Values& x, int steps) { return stack(results(x, steps)); }

/// Half of the arrays are arguments, and half are captured.
double many_arrays(const Values& x, int steps) {
  std::vector<Values> captured(steps / 2, x(0));
  const auto scale = [&](std::vector<Values>& given) {
    for (Values& one : given) one *= 2;
    for (Values& one : captured) one *= 2;
  };
  return seconds_to_plan(scale, std::vector(captured));
}

struct Form {
  std::string name;
  int nodes_a_step;  ///< roughly
  double (*seconds)(const Values& x, int steps);
};

template <auto Function>
double traced(const Values& x, int steps) {
  return seconds_to_plan(Function, x, steps);
}

std::vector<Form> forms() {
  return {
      {"formula", 4, formula},
      {"chain", 3, traced<chained>},
      {"wide_sum", 3, traced<wide_sum>},
      {"stencils", 9, traced<stencils>},
      {"reductions", 4, traced<reductions>},
      {"updates", 4, traced<updates>},
      {"draws", 8,
       [](const Values& x, int steps) {
         return seconds_to_plan(draws, x, steps, random::Generator(1));
       }},
      {"results", 2, traced<results>},
      {"gradient", 7, traced<gradient>},
      {"kept_values", 7, traced<kept_values>},
      {"stacked", 3, traced<stacked>},
      {"many_arrays", 3, many_arrays},
  };
}

/// The best of three runs. Each uses a new length, so it plans again but reuses the kernels.
double microseconds_a_node(const Form& form, int nodes) {
  const int steps = nodes / form.nodes_a_step;
  double least = INFINITY;
  for (const int length : {272, 288, 304})
    least = std::min(least, form.seconds(zeros<float>({steps, length}), steps));
  return 1e6 * least / nodes;
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Times tracing and planning on the default device.", "weft_planning");
  std::vector<std::string> names, only;
  for (const Form& form : forms()) names.push_back(form.name);
  std::vector<int> sizes{1'000, 10'000, 100'000};
  app.add_option("--only", only, "The forms to run")->delimiter(',')->check(CLI::IsMember(names));
  app.add_option("--nodes", sizes, "The sizes")->delimiter(',')->check(CLI::Range(20, 1'000'000));
  CLI11_PARSE(app, argc, argv);

  for (const Form& form : forms()) {
    if (!only.empty() && std::ranges::count(only, form.name) == 0) continue;
    std::vector<double> times;
    std::printf("%-12s", form.name.c_str());
    for (const int nodes : sizes)
      std::printf(" %8.2f", times.emplace_back(microseconds_a_node(form, nodes)));
    std::printf(" %6.2f\n", times.back() / times.front());
    std::fflush(stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_planning: %s\n", error.what());
  return 1;
}
