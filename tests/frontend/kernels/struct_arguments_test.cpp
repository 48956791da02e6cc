// Structs of arrays as the arguments of kernels.
#include "support.hpp"

namespace test {
namespace {

template <template <class> class A>
struct Swarm {
  A<double> x, v;
  A<int> id;
};

template <class A>
struct Phase {
  A x, v;
};

template <class A>
struct Integrator {
  Phase<A> state;
  std::array<A, 2> forces;
  int substeps;
};

Swarm<Array> three_particles() {
  return {array<double>({1, 2, 3}), array<double>({10, 20, 30}), zeros<int>({3})};
}
Phase<Array<double>> three_phases() {
  return {array<double>({1, 2, 3}), array<double>({10, 20, 30})};
}

TEST(StructArguments, OfATemplateOverTheKindOfArray) {
  Swarm<Array> swarm = three_particles();
  const auto drift = kernel([](Item it, const Swarm<Ref>& p, Val<double> dt) {
    p.x(it.index(0)) += dt * p.v(it.index(0));
    p.id(it.index(0)) += cast<int>(it.index(0));
  });
  drift.launch({3}, swarm, 0.5);
  EXPECT_ELEMENTS(swarm.x, 6, 12, 18);
  jit([&](Swarm<Array>& p) { drift.launch({3}, p, 1); })(swarm);
  EXPECT_ELEMENTS(swarm.x, 16, 32, 48);
  EXPECT_ELEMENTS(swarm.id, 0, 2, 4);

  Array<double> out = zeros<double>({3});
  kernel([](Item it, Swarm<ConstRef> p, Ref<double> y) {
    y(it.index(0)) = p.x(it.index(0)) - p.v(it.index(0));
  }).launch({3}, std::as_const(swarm), out);
  EXPECT_ELEMENTS(out, 6, 12, 18);
}

TEST(StructArguments, NestAndHoldPlainValues) {
  const auto body = [](Item it, Integrator<Ref<double>> s) {
    const auto i = it.index(0);
    for (int k = 0; k < s.substeps; ++k) s.state.v(i) += s.forces[0](i) * s.forces[1](i);
  };
  for (const auto& kick : {kernel(body), kernel(body, frozen)}) {
    Integrator<Array<double>> s{three_phases(), {full({3}, 2.0), array<double>({1, 2, 3})}, 1};
    kick.launch({3}, s);
    EXPECT_ELEMENTS(s.state.v, 12, 24, 36);
    s.substeps = 3;
    kick.launch({3}, s);
    EXPECT_ELEMENTS(s.state.v, 18, 36, 54);
  }
}

TEST(StructArguments, MatchMembersByPosition) {
  struct Given {
    View<double> out;
    Expr<double> in;
    Tracked<double> scale;
    int shift;
    random::Generator generator;
  };
  struct Taken {
    Ref<double> out;
    Ref<const double> in;
    Val<double> scale, shift;
    random::Source source;
  };
  Array<double> x = array<double>({1, 2, 3}), y = zeros<double>({2, 3});
  const auto affine = kernel([](Item it, const Taken& s) {
    s.out(it.index(0)) = s.scale * s.in(it.index(0)) + s.shift + s.source.integers<int>(5, 6);
  });
  Given given{y(1), x * x, tracked(2.0), 100, random::Generator(1)};
  EXPECT_THAT(affine.source("cpu", given), testing::HasSubstr("scalar"));
  EXPECT_EQ(given.generator.uniform({1}).item(), random::Generator(1).uniform({1}).item());
  affine.launch({3}, given);
  EXPECT_ELEMENTS(y, 0, 0, 0, 107, 113, 123);

  kernel([](Item it, Phase<Ref<double>> p) {
    p.x(it.index(0)) = p.v(1, it.index(0));
  }).launch({3}, std::tie(x, y));
  EXPECT_ELEMENTS(x, 107, 113, 123);
}

TEST(StructArguments, ForAnAutoParameter) {
  const auto add = kernel([](Item it, auto to, auto from) {
    to.x(it.index(0)) += from.v(it.index(0));
    static_assert(std::is_same_v<decltype(from.v), Ref<const double>>);
  });
  Swarm<Array> swarm = three_particles();
  Phase<Array<double>> phase = three_phases();
  add.launch({3}, swarm, std::as_const(phase));
  add.launch({3}, phase, std::as_const(swarm));
  EXPECT_ELEMENTS(swarm.x, 11, 22, 33);
  EXPECT_ELEMENTS(phase.x, 11, 22, 33);

  Integrator<Array<double>> nested{three_phases(), {ones<double>({3}), ones<double>({3})}, 4};
  kernel([](auto it, auto s) {
    s.forces[1](it.index(0)) = s.state.x(it.index(0)) * s.substeps;
  }).launch({3}, nested);
  EXPECT_ELEMENTS(nested.forces[1], 4, 8, 12);

  struct Fixed {
    Array<double> x;
    Phase<Array<double>> phase;
    double dt;
  } fixed{zeros<double>({3}), three_phases(), 2};
  kernel([](Item it, auto s) {
    auto& [x, inner, dt] = s;
    x(it.index(0)) = dt * inner.v(it.index(0));
  }).launch({3}, fixed);
  EXPECT_ELEMENTS(fixed.x, 20, 40, 60);
}

TEST(StructArguments, ErrorsNameTheMember) {
  Integrator<Array<double>> s{three_phases(), {ones<double>({3}), ones<double>({2, 2})}, 1};
  Array<double> after = zeros<double>({1});
  using Refs = Integrator<Ref<double>>;
  const auto run = [&](const auto& function) {
    Array<double> out = after;
    kernel(function).launch({1}, s, out);
    return out.item();
  };
  EXPECT_REFUSED(run([](Item /*it*/, Refs p, Ref<double> y) { y(0) = p.state.v(3); }), IndexError,
                 "index 3 is outside axis 0 of member 2 of member 1 of argument 1 ");
  EXPECT_REFUSED(run([](Item /*it*/, Refs /*p*/, Ref<double> y) { y(1) = 1; }), IndexError,
                 "index 1 is outside axis 0 of argument 2 ");
  EXPECT_REFUSED(run([](Item /*it*/, Refs p, Ref<double> y) { y(0) = p.forces[1](0); }), TraceError,
                 "Member 2 of member 2 of argument 1 has rank 2");
}

}  // namespace
}  // namespace test
