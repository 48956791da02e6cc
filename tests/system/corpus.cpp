// A fixed set of kernels that holds every instruction of the kernel IR, every element type and
// every GPU schedule. test_corpus.py compiles them with the vendors' compilers, and checks that
// nothing is missing. Other suites check what kernels compute.
#include <iostream>
#include <weft/krylov.hpp>
#include <weft/ndimage.hpp>
#include <weft/special.hpp>
#include <weft/weft.hpp>

namespace {

using namespace weft;
using Complex = std::complex<double>;

template <class... T>
struct Types {};
using ElementTypes = Types<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                           std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, float16,
                           bfloat16, float, double, std::complex<float>, Complex>;

template <class T, class... Choices>
constexpr bool is_one_of = (std::is_same_v<T, Choices> || ...);

template <class T>
void compute(const T& formula) {
  static_cast<void>(eval(formula));
}

/// Adds up a kernel's values, so that none of them is dropped as unused.
struct Total {
  Val<double> value;

  template <class T>
  void include(const Val<T>& term) {
    if constexpr (is_one_of<T, std::complex<float>, Complex>) value += real(term) + imag(term);
    else value += cast<double>(term);
  }
  template <class... T>
  void operator()(const Val<T>&... terms) {
    (include(terms), ...);
  }
};

template <class T, class... Targets>
void apply_casts(Total& use, const Val<T>& x, Types<Targets...> /*targets*/) {
  use(cast<Targets>(x)...);
}

/// Applies every elementwise operation that takes the type `T`.
template <class T>
void apply_operations(Total& use, const Val<T>& x, const Val<T>& y) {
  constexpr bool is_bool = std::is_same_v<T, bool>;
  constexpr bool is_complex = is_one_of<T, std::complex<float>, Complex>;
  constexpr bool is_floating = is_one_of<T, float16, bfloat16, float, double>;

  use(add(x, y), multiply(x, y), abs(x), equal(x, y), not_equal(x, y), where(isnan(y), x, y));
  use(isinf(x), isfinite(x), real(x), imag(x));
  if constexpr (is_bool)
    use(logical_and(x, y), logical_or(x, y), logical_xor(x, y), logical_not(x));
  if constexpr (!is_bool) {
    use(subtract(x, y), divide(x, y), weft::pow(x, y), negative(x), positive(x), sign(x));
    use(square(x), reciprocal(x), weft::round(x), conj(x));
  }
  if constexpr (!is_complex) {
    use(minimum(x, y), maximum(x, y), fmin(x, y), fmax(x, y), floor(x), ceil(x), trunc(x));
    use(less(x, y), less_equal(x, y), greater(x, y), greater_equal(x, y));
  }
  if constexpr (!is_bool && !is_complex) use(floor_divide(x, y), fmod(x, y), mod(x, y));
  if constexpr (std::is_integral_v<T>)
    use(bitwise_and(x, y), bitwise_or(x, y), bitwise_xor(x, y), bitwise_not(x));
  if constexpr (std::is_integral_v<T> && !is_bool)
    use(gcd(x, y), lcm(x, y), left_shift(x, y), right_shift(x, y), bitwise_count(x));
  if constexpr (is_floating || is_complex) {
    use(true_divide(x, y), rint(x), sqrt(x), angle(x), exp(x), exp2(x), expm1(x));
    use(log(x), log2(x), log10(x), log1p(x), sin(x), cos(x), tan(x), asin(x), acos(x), atan(x));
    use(sinh(x), cosh(x), tanh(x), asinh(x), acosh(x), atanh(x));
  }
  if constexpr (is_floating) {
    use(fma(x, y, x), fabs(x), signbit(x), copysign(x, y), ldexp(x, cast<int>(y)));
    use(heaviside(x, y), rsqrt(x), cbrt(x), hypot(x, y), logaddexp(x, y), logaddexp2(x, y));
    use(atan2(x, y), sinc(x), deg2rad(x), rad2deg(x), erf(x), erfc(x), gamma(x), lgamma(x));
  }
  if constexpr (is_one_of<T, float, double>) use(nextafter(x, y), make_complex(x, y));
}

template <class T>
void cover_type() {
  const Array<T> a = zeros<T>({4099});
  Array<double> total = empty<double>({1});
  kernel("operations", [](Item /*it*/, Ref<const T> in, Ref<double> out) {
    const Val<T> x = in(0), y = in(1);
    Total use;
    apply_operations(use, x, y);
    apply_casts(use, x, ElementTypes{});
    out(0) = use.value;
  }).launch({1}, a, total);
  compute(a * a);
  compute(sum(a));
}

template <class... T>
void cover_types(Types<T...> /*types*/) {
  (cover_type<T>(), ...);
}

template <class T>
void apply_atomics(Ref<T>& x) {
  const Val<T> old = atomic_add(x(0), 1) + atomic_min(x(1), 1) + atomic_max(x(2), 1);
  atomic_add(x(3), atomic_exchange(x(4), old) + atomic_compare_exchange(x(5), old, 1));
  if constexpr (std::is_integral_v<T>)
    atomic_xor(x(0), atomic_and(x(1), old) + atomic_or(x(2), old));
}

/// Applies each atomic to each of the types, in global memory and in local memory.
template <class... T>
void cover_atomics() {
  std::tuple arrays{zeros<T>({6})...};
  const auto atomics = kernel("atomics", [](GroupItem it, Ref<T>... x) {
    const auto apply_in_both = [&]<class U>(Ref<U>& global) {
      Ref<U> local = it.local<U>({6});
      apply_atomics(global);
      apply_atomics(local);
      it.barrier();
      global(0) = local(3);
    };
    (apply_in_both(x), ...);
  });
  std::apply([&](auto&... each) { atomics.launch({64}, {64}, each...); }, arrays);
}

template <template <class> class A>
struct Modes {
  A<std::complex<float>> narrow;
  A<std::complex<double>> wide;
};

void cover_complex_atomics() {
  Modes<Array> modes{zeros<std::complex<float>>({1}), zeros<std::complex<double>>({1})};
  kernel("complex_atomics", [](Item /*it*/, Modes<Ref> m) {
    atomic_add(m.wide(0), atomic_add(m.narrow(0), std::complex<float>(1, 2)));
  }).launch({64}, modes);
}

void cover_control_flow() {
  Array<float> a = zeros<float>({256});
  random::Generator generator(1);
  kernel("control_flow", [](GroupItem it, Ref<float> x, random::Source source) {
    Val<float> value = x(it.index(0)) + source.normal<float>();
    Ref<float> own = it.private_array<float>({8});
    loop(0, 8, [&](Val<std::int64_t> i) {
      when(value > 4, [&] { continue_loop(); }).otherwise([&] { own(i) = value; });
      when(value < -4, [&] { break_loop(); });
    });
    loop_while([&] { return value > 1; }, [&] { value /= 2; });
    when(isnan(value), [&] { print("{}", value); });
    // Many uses of a long function make it a call, where a few are inlined.
    for (int i = 0; i < 12; ++i) value = sin(value);
    const auto plus = [](Val<float> p, Val<float> q) { return p + q; };
    value += it.shuffle_xor(value, 1) + cast<float>(it.ballot(value > 0));
    value += it.reduce(value, plus) + it.scan(value, plus) + it.subgroup_scan(value, plus);
    x(it.index(0)) = value + own(it.lane() % 8);
  }).launch({256}, {256}, a, generator);
}

template <class T>
void cover_tiles() {
  const auto square = kernel([](GroupItem it, Ref<T> x) {
    const MatrixTile<T> tile = it.local<T>({16, 16}).tile({16, 16}, 0, 0);
    it.copy(tile, x.tile({16, 16}, 0, 0));
    it.barrier();
    TileAccumulator sums = it.accumulator({16, 16});
    sums.add_product(tile, tile);
    sums.store(x.tile({16, 16}, 0, 0));
  });
  Array<T> a = zeros<T>({16, 16});
  square.launch({64}, {64}, a);
  square.binary("sm_90", {64}, a);  // with the instructions for subgroups of 32
}

void cover_maps() {
  const Array<float> a = zeros<float>({256, 256});
  compute(full({256}, 3.0F));
  compute(a + transpose(a));
  compute(zeros<std::uint8_t>({64, 1023})(all(), range(1, none, 2)) + 1);
  compute(cast<double>(a));
  compute(pad(a, 1, PadMode::reflect));
  compute(take(a, arange(16), 1));
  compute(searchsorted(a(0), a(1)));
  compute(map([](Val<float> x) { return Val<std::array<float, 3>>(x, x + 1, x + 2); }, a));
  random::Generator generator(1);
  compute(generator.normal<double>({256}));
  compute(generator.integers(10, {256}));
}

void cover_reductions() {
  const Array<float> a = zeros<float>({512, 512});
  compute(sum(a));
  compute(max(a, {0}));
  compute(argmin(cast<float16>(a), 1));
  compute(var(cast<double>(a), 1));
  compute(prod(cast<Complex>(a), 1));
  compute(any(a, 1));
  compute(sum(zeros<float16>({64, 511}), 1));
  compute(sum(a + transpose(a)));
  compute(jit([](const Array<float>& x) { return nn::softmax(x); })(a));
}

void cover_scans() {
  const Array<float> a = zeros<float>({512, 512});
  compute(cumsum(a));
  compute(cumsum(cast<std::int8_t>(a), 1));
  compute(cummax(reshape(a, {8, -1}), 0));
  compute(cumsum(cast<float16>(reshape(a, {-1, 8})), 0));
  compute(cumsum(transpose(a), 1));
}

void cover_attention() {
  const Array<float> x = zeros<float>({2, 20, 16});
  compute(nn::attention(x, x, x, {.causal = true}));
  compute(nn::attention(cast<float16>(x), cast<float16>(x), cast<float16>(x)));
}

void cover_sorts() {
  compute(sort(zeros<float16>({70, 7})));
  compute(sort(zeros<float>({50000})));
  compute(argsort(zeros<std::int64_t>({2000})));
  compute(top_k(zeros<float>({3, 1000}), 16).values);
  compute(top_k(zeros<double>({20000}), 3000).values);
}

void cover_filters() {
  compute(ndimage::gaussian_filter(zeros<float>({40, 2000}), 2));
  compute(ndimage::gaussian_filter(zeros<double>({9, 9, 600}), 2, "constant", 1));
}

void cover_scatters() {
  const Array<std::int64_t> indices = zeros<std::int64_t>({1 << 15});
  Array<float> floats = zeros<float>({16});
  Array<std::int8_t> bytes = zeros<std::int8_t>({16});
  scatter(floats, indices, 1.0F);
  scatter_add(floats, indices, 1.0F);
  scatter_add(bytes, indices, 1);
  scatter_max(floats, indices, 1.0F);
  static_cast<void>(segment_sum(cast<float>(indices), indices, 100));
}

void cover_algebra() {
  compute(matmul(zeros<int>({70, 70}), zeros<int>({70, 70})));
  setenv("WEFT_MATMUL", "own", 1);
  const auto nearest = [](const Array<float>& x) {
    return eval(argmin(matmul(x, transpose(x)), 1));
  };
  static_cast<void>(jit(nearest)(zeros<float>({200, 16})));
  unsetenv("WEFT_MATMUL");
  compute(matmul(sparse::Csr<float>(eye<float>(70)), zeros<float>({70})));
  compute(sparse::Csr<float>(eye<float>(70)).diagonal());
  compute(matmul(sparse::eye<float>(70), sparse::eye<float>(70)).data());
  const auto bands = sparse::diags({-1.0, 4.0, -1.0}, {-1, 0, 1}, {12000, 12000});
  compute(matmul(bands, zeros({12000, 3})));
  compute(linalg::cg(bands, ones({12000})).x);
  for (const int n : {6, 20}) compute(linalg::inv(broadcast_to(eye<float>(n), {32, n, n})));
  compute(linalg::cholesky(cast<std::complex<double>>(eye(16))));
  compute(linalg::eig(cast<std::complex<double>>(eye(6))).eigenvectors);
  compute(linalg::solve_tridiagonal(1, zeros<float>({5000}), 1, zeros<float>({2, 5000})));
}

void cover_loops() {
  const auto halve = [](Array<float>& x) {
    Array<float> peak = full<float>({}, 2);
    while_loop([&] { return peak > 1; }, [&] { x /= 2, peak = max(x); });
  };
  jit(halve)(zeros<float>({100}));
  jit(halve)(zeros<float>({1 << 18}));
  const auto log_peaks = [](Array<float>& x, Array<float>& peaks) {
    for_n(17, [&](const Expr<std::int64_t>& k) { x /= 3, peaks(k) = max(x); });
  };
  jit(log_peaks)(zeros<float>({1 << 18}), zeros<float>({17}));
}

/// A tile in registers, a streamed tile, and independent columns.
void cover_stencils() {
  const auto diffuse = [](Array<double>& u) {
    repeat_n(
        12,
        [](Array<double>& v) {
          Array<double> total = v;
          for (int axis = 0; axis < v.rank(); ++axis) total += roll(v, 1, axis) + roll(v, -1, axis);
          v(range(1, -1)) = total(range(1, -1));
        },
        u);
  };
  jit(diffuse)(zeros<double>({300, 200}));
  jit(diffuse)(zeros<double>({70, 70, 70}));
  jit([](Array<float>& x) {
    repeat_n(
        50, [](Array<float>& y) { y = y * y + 1; }, x);
  })(zeros<float>({9000}));
}

/// One function that is inlined, and one that is called.
void cover_special_functions() {
  const Array<float> x = zeros<float>({4099});
  compute(special::y0(x) + special::gammainc(x, x));
}

/// The table-driven kernel, a chain and the library.
void cover_transforms() {
  setenv("WEFT_FFT", "own", 1);
  compute(fft::fft(zeros<std::complex<float>>({2, 134})));
  jit([](const Array<float>& x) {
    return fft::irfft(fft::rfft(x, 128, 1) * fft::rfftfreq<float>(128), 128);
  })(zeros<float>({3, 100}));
  setenv("WEFT_FFT", "vendor", 1);
  compute(fft::irfft2(zeros<Complex>({8, 5}), {8, 8}));
}

}  // namespace

int main() try {
  cover_types(ElementTypes{});
  cover_atomics<std::int32_t, std::int64_t, std::uint32_t, std::uint64_t, float, double>();
  cover_complex_atomics();
  cover_control_flow();
  cover_tiles<float16>();
  cover_tiles<bfloat16>();
  cover_maps();
  cover_reductions();
  cover_scans();
  cover_sorts();
  cover_filters();
  cover_attention();
  cover_scatters();
  cover_algebra();
  cover_loops();
  cover_stencils();
  cover_special_functions();
  cover_transforms();
  synchronize();
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
