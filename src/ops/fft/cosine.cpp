// Cosine and sine transforms, as formulas around one FFT for each axis.
#include <cmath>
#include <numbers>

#include "graph/term.hpp"
#include "ops/fft/setup.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// A transform of real numbers along one axis. `n` below is the length of that axis.
class WaveTransform {
 public:
  WaveTransform(const FourierSetup& setup, int axis, Wave wave, std::int64_t type)
      : real_(setup.real),
        preference_(setup.transform.preference),
        rank_(setup.samples.rank()),
        axis_(axis),
        length_(setup.samples[axis]),
        wave_(wave),
        type_(type),
        is_orthogonal_(setup.transform.norm == fft::Norm::ortho) {
    // The period of the symmetric extension stands where an FFT's scale has its length.
    const std::int64_t period = 2 * (length_ + (type != 1 ? 0 : wave == Wave::sine ? 1 : -1));
    scale_ = std::pow(period, -0.5 * scale_power(setup.transform.kind, setup.transform.norm));
  }

  Formula operator()(const Formula& x) const {
    if (wave_ == Wave::cosine) return cosine(x);
    if (type_ == 1) return sine_1(x);
    // The other sine transforms are cosine transforms with one side reversed, and every second
    // sign changed on the other.
    if (type_ == 2) return reversed(cosine(alternating(x)));
    return alternating(cosine(reversed(x)));
  }

 private:
  Formula cosine(const Formula& x) const {
    if (length_ == 1) return x * (scale_ * cosine_of_one_point());
    if (type_ == 1) return cosine_1(x);
    if (type_ == 2) return cosine_2(x);
    if (type_ == 3) return cosine_3(x);
    return length_ % 2 == 0 ? even_cosine_4(x) : odd_cosine_4(x);
  }

  double cosine_of_one_point() const {
    return is_orthogonal_ || type_ == 4 ? std::numbers::sqrt2 : type_ == 2 ? 2 : 1;
  }

  // Type 1 transforms the whole symmetric extension. The known reduction to half of that length
  // ends in a running sum, whose error grows with the square root of `n`.
  Formula cosine_1(Formula x) const {
    const Term is_end = is_equal(indices(length_), 0) | is_equal(indices(length_), length_ - 1);
    if (is_orthogonal_) x = x * weights(is_end, std::numbers::sqrt2, 1);
    const Term y = call(Op::real, rfft(joined({x, reversed(part(x, 1, length_ - 1))})));
    return is_orthogonal_ ? y * weights(is_end, scale_ / std::numbers::sqrt2, scale_) : y * scale_;
  }

  Formula sine_1(const Formula& x) const {
    const Formula zero = make_filled(*x, 0, real_, part(x, 0, 1)->shape);
    const Formula bins = rfft(joined({zero, x, zero, -Term(reversed(x))}));
    return call(Op::imag, part(bins, 1, length_ + 1)) * -scale_;
  }

  // J. Makhoul's method (1980): a real FFT of the even samples, followed by the odd ones backward.
  // After its twiddle, bin `k` holds the results `k` and `n - k`.
  Formula cosine_2(const Formula& x) const {
    const Formula bins = rfft(joined({every_second(x, 0), reversed(every_second(x, 1))}));
    const Term turned = bins * makhoul_twiddles(-1, 2 * scale_, 1 / std::numbers::sqrt2);
    return joined(
        {call(Op::real, turned), -call(Op::imag, reversed(part(turned, 1, (length_ + 1) / 2)))});
  }

  // The steps of type 2, undone in the opposite order.
  Formula cosine_3(const Formula& x) const {
    const std::int64_t count = bins_of(length_);
    const Formula zero = make_filled(*x, 0, real_, part(x, 0, 1)->shape);
    const Term pairs = call(Op::make_complex, part(x, 0, count),
                            -Term(joined({zero, part(reversed(x), 0, count - 1)})));
    const Formula samples = unscaled(
        FourierKind::irfft, pairs * makhoul_twiddles(1, scale_, std::numbers::sqrt2), length_);
    const std::int64_t half = (length_ + 1) / 2;
    return interleaved(part(samples, 0, half), part(reversed(samples), 0, half));
  }

  /// `if_orthogonal` is a further factor of the first one.
  Term makhoul_twiddles(int sign, double modulus, double if_orthogonal) const {
    const Term k = indices(bins_of(length_));
    const Term first = modulus * (is_orthogonal_ ? if_orthogonal : 1);
    return twiddles(sign * k, 2 * length_, choose(is_equal(k, 0), first, modulus));
  }

  // A complex FFT of `n / 2` points, each of which pairs a sample with its mirror image.
  Formula even_cosine_4(const Formula& x) const {
    const Term k = indices(length_ / 2);
    const Term pairs = call(Op::make_complex, every_second(x, 0), reversed(every_second(x, 1)));
    const Term bins =
        unscaled(FourierKind::fft, pairs * twiddles(-4 * k - 1, 4 * length_, 1), length_ / 2) *
        twiddles(-k, length_, 2 * scale_);
    return interleaved(call(Op::real, bins), -call(Op::imag, reversed(bins)));
  }

  // Sample `j` adds to result `k` by `2 cos(2 pi p q / 8 n)`, where `p = 2 j + 1` and `q = 2 k +
  // 1`. As 8 and `n` are coprime, the angle splits into one of an FFT of `n` points, and an odd
  // multiple of 45 degrees. The cosine is even, so choose the signs of `p` and `q` to make `p` and
  // `n q` equal 1 modulo 4. The second angle then gives only signs, and each sample goes to `p / 8`
  // modulo `n`.
  Formula odd_cosine_4(const Formula& x) const {
    const std::int64_t n = length_;
    const auto modulo = [](const Term& a, std::int64_t b) { return call(Op::mod, a, b); };
    const auto along = [&](const Term& vector) { return laid_along(vector, axis_, rank_); };
    const auto is_negative = [&](const Term& odd) { return along(is_less(3, modulo(odd + 1, 8))); };

    const Term p = call(Op::abs, modulo(8 * Term(iota(n)) + (n % 4 + 2) * n, 4 * n) - 2 * n);
    const Formula bins =
        rfft(gather(x, call(Op::floor_divide, p, 2), axis_) * weights(is_negative(p), -1, 1));

    const Term q = 2 * Term(iota(n)) + 1, nq = q * (n % 8);
    const Term k = modulo(choose(is_equal(modulo(nq, 4), 1), q, -q), n);
    const Term bin = gather(bins, call(Op::minimum, k, n - k), axis_);
    const double size = scale_ * std::numbers::sqrt2;
    return (call(Op::real, bin) + call(Op::imag, bin) * weights(along(is_less(n - k, k)), -1, 1)) *
           weights(is_negative(nq), -size, size);
  }

  /// `modulus * exp(i pi steps / half_turn)`, computed in double and rounded once.
  Term twiddles(const Term& steps, std::int64_t half_turn, const Term& modulus) const {
    const Term angle = steps * (std::numbers::pi / static_cast<double>(half_turn));
    return convert(
        call(Op::make_complex, call(Op::cos, angle) * modulus, call(Op::sin, angle) * modulus),
        complex_type(real_));
  }
  Term weights(const Term& condition, double if_true, double if_false) const {
    return choose(condition, scalar(if_true, real_, "dct"), if_false);
  }
  Term indices(std::int64_t count) const { return laid_along(iota(count), axis_, rank_); }

  Formula unscaled(FourierKind kind, const Formula& x, std::int64_t length) const {
    return fourier(x, {kind,
                       is_inverse(kind) ? fft::Norm::forward : fft::Norm::backward,
                       {axis_},
                       std::make_shared<FourierRows>(std::vector{length}),
                       preference_});
  }
  Formula rfft(const Formula& x) const { return unscaled(FourierKind::rfft, x, x->shape[axis_]); }

  Formula part(const Formula& x, std::int64_t begin, std::int64_t end) const {
    return part_along(x, axis_, begin, end);
  }
  Formula reversed(const Formula& x) const { return flipped(x, axis_); }
  Formula joined(Formulas parts) const { return concatenate(std::move(parts), axis_); }
  Formula alternating(const Formula& x) const {
    return x * weights(call(Op::bitwise_and, indices(length_), 1), -1, 1);
  }
  Formula every_second(const Formula& x, std::int64_t first) const {
    IndexMap map = identity_map(x->shape);
    map.shape[axis_] = (length_ - first + 1) / 2;
    map.sources[axis_] = {first, 2, axis_};
    return reindex(x, std::move(map));
  }
  /// The first `n` of their elements, taken in turn.
  Formula interleaved(const Formula& even, const Formula& odd) const {
    Shape shape = even->shape;
    shape[axis_] *= 2;
    return part(reshape(stack({even, odd}, axis_ + 1), shape), 0, length_);
  }

  Type real_;
  Preference preference_;
  int rank_;
  int axis_;
  std::int64_t length_;
  Wave wave_;
  std::int64_t type_;
  bool is_orthogonal_;
  double scale_;
};

}  // namespace

Tensor wave_transformed(Formula source, Wave wave, std::int64_t type,
                        const FourierRequest& request) {
  const DefaultFloatMode float_mode;
  if (type < 1 || type > 4) {
    throw Error(text("{}: the type must be 1, 2, 3 or 4, and is {}. An axis comes after the type.",
                     request.name, type));
  }
  const Place place = place_of(source);
  const FourierSetup setup(request, source->shape, source->type, place.device);
  const Type element = is_complex(source->type) ? complex_type(setup.real) : setup.real;
  source = convert(setup.fitted(std::move(source)), element);
  // Types 2 and 3 invert each other, and the others themselves.
  if (is_inverse(request.kind) && (type == 2 || type == 3)) type = 5 - type;
  for (const std::int64_t axis : setup.transform.axes) {
    if (wave == Wave::cosine && type == 1 && setup.samples[axis] == 1) {
      throw ShapeError(text("{}: type 1 needs at least two points, and axis {} of {} has one.",
                            request.name, axis, to_string(setup.samples)));
    }
    source = by_parts(source, WaveTransform(setup, static_cast<int>(axis), wave, type));
  }
  return evaluate(source, place);
}

}  // namespace weft::detail
