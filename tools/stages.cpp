// The stages of `weft check`. Each relies only on earlier ones, and on plain host loops.
#include "stages.hpp"

#include <iostream>
#include <numbers>

#include "expect.hpp"

namespace weft::check {
namespace {

using Index = Val<std::int64_t>;

void allocation() {
  for (const Memory memory : {Memory::device, Memory::pinned, Memory::unified}) {
    const Array<int> block = empty<int>({1 << 20}, {default_device(), memory});
    if (memory_info().used < sizeof(int) << 20) throw Error("the pool did not count a block");
  }
  reclaim();
}

void transfers() {
  for (const Memory memory : {Memory::device, Memory::pinned, Memory::unified}) {
    expect(counted(3000000, memory).to(default_device()), [](int i) { return i; });
  }
  expect(zeros<int>({count}), [](int /*i*/) { return 0; });
}

void streams() {
  const Stream side;
  Event start;
  Event end;
  Array<int> copied;
  start.record(side);
  {
    const StreamScope use(side);
    copied = eval(counted());
  }
  end.record(side);
  expect(eval(copied), [](int i) { return i; });
  if (seconds_between(start, end) < 0 || !end.is_done()) throw Error("two events are out of order");
}

void first_kernel() {
  expect(eval(3 * counted() + 1), [](int i) { return 3 * i + 1; });
}

void shared_memory_kinds() {
  for (const Memory memory : {Memory::pinned, Memory::unified}) {
    Array<int> a = counted(count, memory);
    a.host_span<1>()(0) = -1;
    a *= 2;
    expect(wrap(a.data(), {count}), [](int i) { return i == 0 ? -2 : 2 * i; });
  }
}

void views() {
  const Array<int> a = reshape(counted(), {50, 100});
  expect(eval(transpose(a)), [](int i) { return i % 50 * 100 + i / 50; });
  expect(roll(flip(a, 1), 1, 0)(1), [](int i) { return 99 - i; });
}

void arithmetic() {
  const Array<float> x = cast<float>(counted()) + 1;
  expect(sqrt(x) / 3, [](int i) { return std::sqrt(static_cast<float>(i + 1)) / 3; });
  expect(x * 0x1p-140, [](int i) { return std::ldexp(i + 1, -140); });
  expect(cast<float16>(x), [](int i) { return float16(i + 1); });
  expect(
      log(x + 1) * exp(-x / 999),
      [](int i) { return std::log(i + 2) * std::exp(-(i + 1) / 999.0); }, 1e-5);
  expect(
      abs(exp(make_complex(0.5, cast<double>(x)))), [](int /*i*/) { return std::exp(0.5); }, 1e-14);
}

void reductions() {
  const Array<int> a = reshape(counted(3000000), {3000, 1000});
  expect(sum(a), [](int /*i*/) { return 1500000 * 2999999.0; });
  expect(mean(a, 0), [](int i) { return 1499500 + i; });
  expect(argmax(a % 700, 1), [](int i) { return 699 - i * 1000 % 700; });
}

void structs() {
  struct Mixed {
    double wide;
    std::int16_t narrow;
  };
  const auto make = [](const Val<int>& i) {
    Val<Mixed> both;
    field(both, &Mixed::narrow) = cast<std::int16_t>(-i);
    return both;
  };
  expect(field(eval(map(make, counted())), &Mixed::narrow), [](int i) { return -i; });
}

void scans() {
  const Array<std::int64_t> totals = cumsum(counted(1000000));
  expect(totals, [](int i) { return 0.5 * i * (i + 1); });
  expect(cumsum(reshape(counted(), {100, 50}), 0)(-1), [](int i) { return 247500 + 100 * i; });
}

void sorts() {
  constexpr int size = 50000;
  const Array<int> mixed = counted(size) * 7 % size;
  expect(sort(mixed), [](int i) { return i; });
  expect(take(mixed, argsort(mixed)), [](int i) { return i; });
}

void scatters() {
  expect(bincount(counted(100000) % 10), [](int /*i*/) { return 10000; });
  expect(flatnonzero(counted() % 3 == 0), [](int i) { return 3 * i; });
}

void random_numbers() {
  expect(reinterpret<std::uint32_t>(weft::random::Generator(0).bits({1})),
         [](int i) { return i == 0 ? 0x6627e8d5 : 0xe169c58d; });
}

/// The shape decides between Weft's own kernel and the device's library, where that is installed.
void transforms(int rows, int length) {
  const Array<float> x = cast<float>(reshape(counted(rows * length), {rows, length}) % length);
  const Array<std::complex<float>> bins = fft::rfft(x);
  expect(
      imag(bins(-1, range(1, 9))),
      [=](int i) { return length / 2.0 / std::tan(std::numbers::pi * (i + 1) / length); }, 1e-4);
  expect(round(fft::irfft(bins, length)), [=](int i) { return i % length; });
}

/// Later calls run as a CUDA or HIP graph, if the device uses them, with new addresses each time.
void traces() {
  const auto centred_sums = jit([](const Array<int>& x) { return cumsum(x - min(x)); });
  std::vector<Array<int>> arguments;
  for (int call = 1; call <= 4; ++call) {
    arguments.emplace_back(call * counted() + 5);
    expect(centred_sums(arguments.back()), [=](int i) { return call * i * (i + 1) / 2; });
  }
}

/// Floats go to the device's library, where that is installed.
template <class T>
void products() {
  const Array<T> a = cast<T>(reshape(counted(), {50, 100}) % 100);
  expect(matmul(transpose(a), a), [](int i) { return 50 * (i / 100) * (i % 100); });
}

void solves() {
  const Array<double> a = flip(eye(200), 0) * 2;
  try {
    expect(linalg::solve(a, counted(200)), [](int i) { return (199 - i) / 2.0; });
    // Weft's own kernel takes the smaller batch, and the library the larger.
    for (const int n : {4, 20}) {
      expect(
          linalg::det(broadcast_to(a(range(n), range(-n, none)), {9, n, n})),
          [&](int /*i*/) { return 1 << n; }, 1e-14);
    }
  } catch (const Unsupported&) {
    std::cout << "(no library) ";
  }
}

/// Throws unless the two agree to within rounding.
void expect_same(const Array<double>& result, const Array<double>& wanted) {
  const std::vector<double> values = wanted.to_vector();
  expect(
      result, [&](int i) { return values[i]; }, 1e-11);
}

/// The factors of a positive definite matrix must multiply back to it, alone and in a batch.
void factorings() {
  const Array<double> one = reshape(20 * eye(20) + 1, {1, 20, 20});
  try {
    for (const Array<double>& a : {one, Array<double>(broadcast_to(one, {3, 20, 20}))}) {
      const Array<double> l = linalg::cholesky(a);
      expect_same(matmul(l, swapaxes(l, 1, 2)), a);
      const auto [q, r] = linalg::qr(a);
      expect_same(matmul(q, r), a);
      const auto [values, vectors] = linalg::eigh(a);
      expect_same(matmul(vectors * values(all(), newaxis), swapaxes(vectors, 1, 2)), a);
      const auto [u, s, vh] = linalg::svd(a);
      expect_same(matmul(u * s(all(), newaxis), vh), a);
    }
  } catch (const Unsupported&) {
    std::cout << "(no library) ";
  }
}

void convolutions() {
  const Array<float> x = cast<float>(reshape(counted(4000) % 500, {1, 8, 500}));
  expect(
      nn::conv(x, ones<float>({8, 8, 3}))(0, 7), [](int i) { return 24 * (i + 1); }, 1e-4);
}

void bounds_checks() {
  Array<int> a = counted();
  try {
    kernel([](Item it, Ref<int> x) { x(it.index(0)) = 7; }).launch({count}, a(range(1)));
    synchronize();
  } catch (const IndexError&) {
    a(0) = 0;  // overwriting clears the error mark
    return expect(a, [](int i) { return i; });
  }
  throw Error("an index outside an array was not reported");
}

void local_memory() {
  Array<int> a = counted(2048);
  kernel([](GroupItem it, Ref<int> x) {
    const Ref<int> tile = it.local<int>({1024});
    tile(it.local_index(0)) = x(it.index(0));
    it.barrier();
    x(it.index(0)) = tile(1023 - it.local_index(0));
  }).launch(a.shape(), {1024}, a);
  expect(a, [](int i) { return i ^ 1023; });
}

void collectives() {
  Array<std::int64_t> out = empty<std::int64_t>({4, 200});
  int width = 0;
  kernel([&](GroupItem it, Ref<std::int64_t> x) {
    const Index i = it.index(0);
    width = it.subgroup_size();
    x(0, i) = it.shuffle_xor(i, 1);
    x(1, i) = bitwise_count(it.ballot(i % 2 == 0));
    x(2, i) = it.reduce(i, std::plus());
    x(3, i) = it.scan(i, std::plus());
  }).launch({200}, {200}, out);
  expect(out(0), [](int i) { return i ^ 1; });
  expect(out(1), [&](int i) { return i < 192 ? width / 2 : 4; });
  expect(out(2), [](int /*i*/) { return 19900; });
  expect(out(3), [](int i) { return i * (i + 1) / 2; });
}

void all_atomics(Memory memory) {
  integer_atomics(memory);
  floating_atomics(memory);
}

}  // namespace

Stage opening_stage(const std::string& name) {
  return {"open the device",
          [=] { set_default_device(name.empty() ? default_device() : device(name)); }};
}

std::vector<Stage> main_stages() {
  return {
      {"allocation", allocation},
      {"transfers", transfers},
      {"streams and events", streams},
      {"a first kernel", first_kernel},
      {"pinned and unified", shared_memory_kinds},
      {"views and tiles", views},
      {"arithmetic", arithmetic},
      {"reductions", reductions},
      {"structs", structs},
      {"bounds checks", bounds_checks},
      {"local memory", local_memory},
      {"integer atomics", [] { integer_atomics(Memory::device); }},
      {"floating atomics", [] { floating_atomics(Memory::device); }},
      {"pinned atomics", [] { all_atomics(Memory::pinned); }, OnFailure::go_on},
      {"unified atomics", [] { all_atomics(Memory::unified); }, OnFailure::go_on},
      {"float functions", math_accuracy<float>, OnFailure::go_on},
      {"double functions", math_accuracy<double>, OnFailure::go_on},
      {"collectives", collectives},
      {"scans", scans},
      {"sorts", sorts},
      {"scatters", scatters},
      {"random numbers", random_numbers},
      {"own FFTs", [] { transforms(3, 134); }},
      {"library FFTs", [] { transforms(300, 4096); }},
      {"traces and replays", traces},
      {"own products", products<int>},
      {"library products", products<float>},
      {"solves", solves},
      {"other factorings", factorings, OnFailure::go_on},
      {"convolutions", convolutions},
  };
}

}  // namespace weft::check
