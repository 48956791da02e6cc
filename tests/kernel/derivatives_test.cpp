// Derivatives of users' kernels: each kind of value and memory, and what is refused.
#include "kernel/dual.hpp"
#include "support.hpp"

namespace test::kernel_derivatives {
namespace {

using A = Array<double>;
using In = Ref<const double>;
using Out = Ref<double>;
using Int = Val<std::int64_t>;
using Real = Val<double>;
using testing::DoubleNear;
using testing::Pointwise;

/// The function that launches the kernel over the first axis of its argument.
template <class K, class... More>
auto applied(const K& made, const More&... more) {
  return [=](const A& x) {
    A y = zeros({x.shape(0)});
    made.launch({x.shape(0)}, x, y, more...);
    return y;
  };
}
auto summed(const auto& f) {
  return [=](const auto& x) { return sum(f(x)); };
}

/// Compares with central differences of the untraced function.
void expect_gradient(const auto& loss, const A& x, double tolerance = 1e-6) {
  const A direction = reshape(sin(3.7 * arange<double>(x.size()) + 1), x.shape());
  constexpr double step = 1e-6;
  const double expected =
      (A(loss(A(x + step * direction))).item() - A(loss(A(x - step * direction))).item()) /
      (2 * step);
  tolerance *= 1 + std::abs(expected);
  EXPECT_NEAR(sum(grad(loss)(x) * direction).item(), expected, tolerance);
  EXPECT_NEAR(jvp(loss, x, direction).second.item(), expected, tolerance);
}

A waves(const Shape& shape) {
  return reshape(cos(1.3 * arange<double>(detail::count_of(shape))), shape);
}

TEST(KernelDerivatives, AreRightInALoopThatOverwritesItsVariable) {
  const auto power = kernel([](Item it, In x, Out y) {
    Real product = 1;
    loop(0, 1000, [&](const Int& k) {
      when(k == it.index(0), break_loop);
      product *= x(it.index(0));
    });
    y(it.index(0)) = product;
  });
  const auto f = summed(applied(power));
  const A x = full({5}, 2.0);
  EXPECT_ELEMENTS(grad(f)(x), 0, 1, 4, 12, 32);
  EXPECT_ELEMENTS(grad(summed(grad(f)))(x), 0, 0, 2, 12, 48);
  EXPECT_ELEMENTS(grad(summed(grad(summed(grad(f)))))(x), 0, 0, 0, 6, 48);
  EXPECT_ELEMENTS(diagonal(hessian(f)(x)), 0, 0, 2, 12, 48);
  const auto batched = summed(vmap(grad(f)));
  EXPECT_ELEMENTS(grad(batched)(A(x * array({1.0, 0.5})(all(), newaxis))), 0, 0, 2, 12, 48, 0, 0, 2,
                  6, 12);
}

TEST(KernelDerivatives, CheckpointLongLoopsWithinAnyBudget) {
  const auto swing = kernel([](Item it, In x, Out y, Val<int> steps) {
    Real angle = x(it.index(0)), speed = 0;
    loop(0, steps + it.index(0), [&](const Int& k) {
      speed -= 0.001 * sin(angle) * x(k % 3);
      angle += 0.001 * speed;
    });
    y(it.index(0)) = angle;
  });
  for (const auto& [steps, memory] :
       {std::pair(40000, 1 << 30), {511, 1 << 30}, {62, 1}, {700, 1200}}) {
    const auto expected = listed(3, [&, count = steps](int by) {
      const auto x = listed(3, [&](int i) { return Dual(0.5, i == by ? 1 : 0); });
      double total = 0;
      for (int i = 0; i < 3; ++i) {
        Dual angle = x[i], speed;
        for (int k = 0; k < count + i; ++k) {
          speed = speed - 0.001 * sin(angle) * x[k % 3];
          angle = angle + 0.001 * speed;
        }
        total += angle.by_u;
      }
      return total;
    });
    EXPECT_THAT(grad(summed(applied(swing, steps)), {.memory = memory})(full({3}, 0.5)).to_vector(),
                Pointwise(DoubleNear(1e-9), expected))
        << steps;
  }
}

TEST(KernelDerivatives, CarryTheJacobianOfASmallRecurrence) {
  const auto settle = kernel([](Item it, In x, Out y) {
    const Real rate = exp(x(0) - 4);
    Real level = x(it.index(0)), unused = sqrt(x(1) - 9), work = 0;
    loop_while(
        [&] { return work < 1; },
        [&] {
          when(level > 0.3, [&] { level -= rate * level * x(2); }).otherwise([&] { level += 0.1; });
          work += 0.01 + 0.01 * square(level);
          level = where(level > 100, unused, level);
        });
    y(it.index(0)) = level * work;
  });
  expect_gradient(summed(applied(settle)), waves({6}));
  expect_gradient(summed(grad(summed(applied(settle)))), waves({6}));
}

TEST(KernelDerivatives, FollowALinkedListAndTheDrawsInALoop) {
  const auto walk = kernel([](Item it, In x, Out y, Ref<const int> next, random::Source source) {
    Val<int> at = next(it.index(0));
    Real position = 1;
    loop_while([&] { return at >= 0; },
               [&] {
                 y(it.index(0)) += x(at) * x(it.index(0));
                 at = next(at);
               });
    loop(0, 20,
         [&](const Int& /*k*/) { position += 0.1 * position * x(0) * source.normal<double>(); });
    y(it.index(0)) += position;
  });
  const Array<int> next = array({3, -1, 0, 4, 1});
  expect_gradient(
      [&](const A& x) {
        A y = zeros({5});
        random::Generator generator(7);
        walk.launch({5}, x, y, next, generator);
        return sum(square(y));
      },
      waves({5}));
}

TEST(KernelDerivatives, IgnoreWhatIsNotChosenButNotACotangentThatIsZero) {
  const auto root = kernel([](Item it, In x, Out y) {
    const Out kept = it.private_array<double>({2});
    const Int i = it.index(0);
    kept(i % 2) = sqrt(x(i));
    y(i) = where(x(i) > 0, kept(i % 2), 0);
  });
  const A x = array({-1.0, 0.0, 4.0});
  EXPECT_ELEMENTS(grad(summed(applied(root)))(x), 0, 0, 0.25);
  EXPECT_ELEMENTS(jvp(applied(root), x, ones({3})).second, 0, 0, 0.25);

  const auto last = kernel([](Item it, In from, Out y) { y(it.index(0)) = from(2); });
  const auto of_roots = [&](const A& a) { return sum(applied(last)(sqrt(a))); };
  EXPECT_ELEMENTS(grad(of_roots)(x), 0, 0, 0.75);

  const auto plain =
      kernel([](Item it, In from, Out y) { y(it.index(0)) = sqrt(from(it.index(0))); });
  EXPECT_ELEMENTS(grad([&](const A& a) { return eval(applied(plain)(a)(2)); })(x), 0, 0, 0.25);
  EXPECT_TRUE(std::isnan(
      grad([&](const A& a) { return sum(-square(applied(plain)(a))); })(x).to_vector()[1]));
}

template <class T>
struct Body {
  T x, v;
};
struct Mixed {
  float16 mass;
  int id;
  double charge;
};

TEST(KernelDerivatives, PassThroughStructsComplexNumbersAndHalves) {
  const auto drift = kernel([](Item it, Ref<Body<double>> bodies) {
    Body<Real> own = bodies(it.index(0));
    own.x += own.v * own.x;
    bodies(it.index(0)) = own;
  });
  const auto moved = grad([&](Array<Body<double>> bodies) {
    drift.launch({2}, bodies);
    return sum(field(bodies, &Body<double>::x) + 10 * field(bodies, &Body<double>::v));
  })(array<Body<double>>({{2, 3}, {4, 5}}));
  EXPECT_ELEMENTS(field(moved, &Body<double>::x), 4, 6);
  EXPECT_ELEMENTS(field(moved, &Body<double>::v), 12, 14);

  using Complex = std::complex<double>;
  const auto series = kernel([](Item it, Ref<const Complex> z, Ref<Complex> total) {
    Val<Complex> term = z(it.index(0));
    loop(0, 3, [&](const Int& k) { term = conj(term) * z(k) + abs(term) * sign(z(k)); });
    atomic_add(total(it.index(0) % 2), term);
  });
  expect_gradient(
      [&](const A& x) {
        Array<Complex> total = zeros<Complex>({2});
        series.launch({4}, x(0) + Complex(0, 1) * x(1), total);
        return sum(abs(total) + imag(total));
      },
      waves({2, 4}));

  const auto weigh = kernel([](Item it, Ref<const Mixed> in, Ref<const bfloat16> scale, Out y) {
    y(it.index(0)) = cast<double>(field(in, &Mixed::mass)(0)) * field(in, &Mixed::charge)(0) +
                     cast<double>(scale(0));
  });
  const auto [by_struct, by_scale] = grad([&](const auto& both) {
    A y = zeros({3000});
    weigh.launch({3000}, both.first, both.second, y);
    return sum(y);
  })(std::pair(array<Mixed>({{float16(2), 9, 0.5}}), ones<bfloat16>({1})));
  EXPECT_EQ(by_struct.item().mass, 1500);
  EXPECT_EQ(by_struct.item().charge, 6000);
  EXPECT_EQ(by_scale.item(), bfloat16(3000));
}

TEST(KernelDerivatives, GatherVectorsAndStructsFromLargeArrays) {
  constexpr int count = 1100;
  const auto springs =
      kernel([](Item it, In x, Ref<const Body<double>> bodies, In field_values, Out y) {
        const Int i = it.index(0);
        loop(1, 10, [&](const Int& k) {
          const Int j = (i + k * k * k) % count;
          const Body<Real> other = bodies(j);
          y(i) += sin(x(j, 0) * other.x) * x(j, 1) + other.v * x(i, 1);
        });
        y(i) *= field_values(i) * field_values((i + 500) % count);
      });
  expect_gradient(
      [&](const A& x) {
        A y = zeros({count});
        springs.launch({count}, x,
                       map(
                           [](auto a, auto b) {
                             return Body<Real>{a, b};
                           },
                           x(all(), 1), x(all(), 0)),
                       x(all(), 0), y);
        return sum(y);
      },
      waves({count, 2}));
}

TEST(KernelDerivatives, FollowNumbersThatChangeBetweenCalls) {
  double shift = 1;
  const auto line = kernel([&](Item it, In x, Out y, const Real& slope, const Real& tilt) {
    y(it.index(0)) = tilt * square(slope * x(it.index(0)) + shift);
  });
  const A x = ones({5000});
  const auto by_slope = jit(grad([&](const Expr<double>& slope, const Expr<double>& tilt) {
    A y = zeros_like(x);
    line.launch({5000}, x, y, slope, tilt);
    return sum(y);
  }));
  for (const double slope : {1.0, 2.0, 3.0}) {
    shift += 1;
    EXPECT_EQ(A(by_slope(tracked(slope), tracked(-slope))).item(),
              -10000 * slope * (slope + shift));
  }
}

TEST(KernelDerivatives, PassThroughViewsThatShareMemory) {
  const auto mix = kernel([](Item it, Out a, Out b, In none_of_them) {
    const Int i = it.index(0);
    a(2 * i + 1) = sin(a(2 * i + 1)) * b.get_or(1, 2 * i + 100);
    b(2 * i) *= a(2 * i) + none_of_them.get_or(2, i);
  });
  expect_gradient(
      [&](A x) {
        mix.launch({3}, x(range(0, 6)), x(range(1, 7)), x(range(0, 0)));
        mix.launch({3}, x, x, x(range(0, 0)));
        return sum(x * x);
      },
      waves({7}));
}

TEST(KernelDerivatives, KeepAViewThatIsApartFromTwoThatOverlap) {
  const auto mix = kernel([](Item it, Out apart, Out a, In b) {
    const Int i = it.index(0);
    apart(i) *= apart(i);
    a(2 * i) = 3 * b(2 * i);
  });
  const auto f = [&](A x) {
    mix.launch({2}, x(range(5, 7)), x(range(0, 4)), x(range(1, 5)));
    return x;
  };
  const A x = arange<double>(7);
  EXPECT_ELEMENTS(grad(summed(f))(x), 0, 4, 0, 4, 1, 10, 12);
  EXPECT_ELEMENTS(vmap(f)(reshape(x, {1, 7})), 3, 1, 9, 3, 4, 25, 36);
}

TEST(KernelDerivatives, TakeManyNumbersThatChangeBetweenCalls) {
  constexpr int steps = 140;
  double rate = 1;
  const auto grow = kernel([&](Item it, In x, Out y) {
    Real value = x(it.index(0));
    for (int step = 0; step < steps; ++step) value = value * rate;
    y(it.index(0)) = value;
  });
  const auto slope = jit(grad(summed(applied(grow))));
  for (const double next : {1.01, 1.02, 1.03}) {
    rate = next;
    EXPECT_NEAR(slope(ones({1})).item(), std::pow(rate, steps), 1e-10);
  }
}

TEST(KernelDerivatives, TakeManyArraysAndNameTheLastInAnError) {
  constexpr int count = 70;
  const auto total = kernel([](Item it, std::array<In, count> terms, Out y, const Int& shift) {
    const Int i = it.index(0);
    for (int k = 0; k < count; ++k) y(i) += square(terms[k](i, k + 1 == count ? shift : Int(0)));
  });
  const auto gradient = [&](int shift) {
    return grad([&](const A& x) {
      std::array<A, count> terms;
      for (int k = 0; k < count; ++k) terms[k] = (k + 1) * x;
      A y = zeros({2});
      total.launch({2}, terms, y, shift);
      return sum(y);
    })(ones({2, 1}));
  };
  constexpr double squares = count * (count + 1) * (2 * count + 1) / 6.0;
  EXPECT_ELEMENTS(gradient(0), 2 * squares, 2 * squares);
  EXPECT_REFUSED(gradient(1).to_vector(), IndexError, "axis 1 of member 70 of argument 1");
}

TEST(KernelDerivatives, RoundAsAnExactKernelDoes) {
  const auto rounded = kernel(
      [](Item it, In x, Out y) {
        Real whole = floor(4 * x(it.index(0))) / 4;
        loop(0, 2, [&](const Int& /*k*/) { whole = whole + 0x1.8p52 - 0x1.8p52; });
        y(it.index(0)) = whole * x(it.index(0));
      },
      exact);
  EXPECT_ELEMENTS(grad(summed(applied(rounded)))(array({1.3, 2.8})), 1, 3);
}

TEST(KernelDerivatives, LogAnArgumentThatALoopUpdatesInPlace) {
  const auto sweep = kernel([](Item it, Out u, Val<int> length) {
    const Int i = it.index(0);
    Int j = 1;
    loop_while([&] { return j < length; },
               [&] {
                 u(i, j % 6) = sin(u(i, (j - 1) % 6)) + 0.5 * u(i, j % 6);
                 j += 1;
               });
  });
  const auto loss = [&](A u) {
    sweep.launch({3}, u, 100);
    return sum(u * u);
  };
  expect_gradient(loss, waves({3, 6}));
  EXPECT_REFUSED(grad(loss, {.memory = 4000})(waves({3, 6})).to_vector(), IndexError,
                 "room to log");
}

TEST(KernelDerivatives, PassThroughASolveInPrivateArrays) {
  constexpr int size = 40;
  const auto thomas = kernel([](Item it, In system, Out y, Val<int> n) {
    const Int i = it.index(0);
    const Out c = it.private_array<double>({size}), d = it.private_array<double>({size});
    loop(0, n, [&](const Int& k) {
      const Real pivot = 4 + system(i, 0, k) - c.get_or(0, k - 1);
      c(k) = 1 / pivot;
      d(k) = (system(i, 1, k) - d.get_or(0, k - 1)) / pivot;
    });
    loop(n - 2, -1, -1, [&](const Int& k) { d(k) -= c(k) * d(k + 1); });
    y(i) = d(0) * d(n / 2);
  });
  expect_gradient(summed(applied(thomas, size - 1)), waves({3, 2, size}));
}

TEST(KernelDerivatives, PassThroughTilesInLocalMemory) {
  constexpr int group = 96;
  for (const int room : {group, 6000}) {
    const auto pairs = kernel([&](GroupItem it, In x, Out y) {
      const Out tile = it.local<double>({room});
      const Int i = it.index(0), own = it.local_index(0), n = x.shape(0);
      const Real here = x.get_or(0, i);
      Real total = 0;
      loop(0, n, group, [&](const Int& first) {
        when(first + own < n, [&] { tile(own) = x(first + own); });
        it.barrier();
        loop(0, minimum(n - first, group),
             [&](const Int& j) { total += exp(-square(here - tile(j))); });
        it.barrier();
      });
      const Real largest = it.reduce(total, [](auto a, auto b) { return maximum(a, b); });
      when(it.in_range(), [&] { y(i) = it.index(0) * total / largest; });
      const Real before = it.scan(here, std::plus()) + it.subgroup_reduce(here, std::plus());
      when(it.in_range(), [&] { y(i) += sin(before); });
    });
    expect_gradient(
        [&](const A& x) {
          A y = zeros_like(x);
          pairs.launch({x.size()}, {group}, x, y);
          return sum(y);
        },
        waves({250}), 1e-5);
  }
}

TEST(KernelDerivatives, GoToTheValueThatWinsAnAtomicExtremum) {
  const auto peaks = kernel([](Item it, In x, Out best) {
    loop(0, 2, [&](const Int& k) { atomic_max(best(k), square(x(it.index(0))) * (1 - 2 * k)); });
  });
  const auto f = [&](const A& x) {
    A best = x(range(0, 2)) * array({1.0, -0.1});
    peaks.launch({4}, x, best);
    return sum(best);
  };
  const A x = array({1.0, 2.0, 3.0, -3.0});
  EXPECT_ELEMENTS(grad(f)(x), 0, -0.1, 6, 0);
  EXPECT_ELEMENTS(jvp(grad(f), x, ones({4})).second, 0, 0, 2, 0);
}

TEST(KernelDerivatives, RefuseWhatDependsOnTheOrderOfTheItems) {
  const A x = ones({4});
  const auto running = kernel("running", [](Item it, In from, Out y) {
    y(it.index(0)) = atomic_add(y(0), from(it.index(0)));
  });
  EXPECT_REFUSED(grad(summed(applied(running)))(x), TraceError, "the kernel running at");
  const auto swap = kernel(
      [](Item it, In from, Out y) { atomic_compare_exchange(y(0), 0.0, from(it.index(0))); });
  EXPECT_REFUSED(grad(summed(applied(swap)))(x), TraceError, "atomic_compare_exchange");
}

TEST(KernelDerivatives, ReportABadIndexAndPrintOnce) {
  const auto stray = kernel([](Item it, In x, Out y) { y(it.index(0)) = 2 * x(it.index(0) + 1); });
  EXPECT_REFUSED(grad(summed(applied(stray)))(ones({3})).to_vector(), IndexError,
                 "index 3 is outside axis 0 of argument 1");
  EXPECT_REFUSED(grad(summed(applied(stray)))(ones({1})).to_vector(), IndexError,
                 "index 1 is outside axis 0 of argument 1");

  const auto loud = kernel([](Item it, In x, Out y) {
    y(it.index(0)) = square(x(it.index(0)));
    print("once");
  });
  testing::internal::CaptureStdout();
  EXPECT_ELEMENTS(grad(summed(applied(loud)))(ones({1})), 2);
  synchronize();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "once\n");
}

}  // namespace
}  // namespace test::kernel_derivatives
