// Neural network layers, with PyTorch's definitions. An input has the axes (batch, channels),
// followed by one to three spatial axes.
#pragma once

#include "weft/products.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace nn {

/// Each of the first three is one number, or one for each spatial axis.
struct ConvOptions {
  Shape stride = 1;
  Shape padding = 0;  ///< zeros on both sides
  Shape dilation = 1;
  std::int64_t groups = 1;
  Precision precision = Precision::full;
};

/// Each is one number, or one for each spatial axis, as is the window.
struct PoolOptions {
  Shape stride = {};  ///< by default the window
  Shape padding = 0;  ///< at most half of the window
};

struct AttentionOptions {
  bool causal = false;               ///< query `i` sees only the keys up to `i`
  std::optional<double> scale = {};  ///< by default `1 / sqrt(depth)`
};

}  // namespace nn
namespace detail {

/// `bias` and `mask` may be null; so may `weight` for `normalised`.
Tensor convolved(const Formula& x, const Formula& weight, const Formula& bias,
                 const nn::ConvOptions& options);
Tensor pooled(const Formula& x, Reduction reduction, const Shape& window,
              const nn::PoolOptions& options);
Tensor softmax(const Formula& x, std::int64_t axis, bool as_logarithm);
Tensor attended(const Formula& q, const Formula& k, const Formula& v, const Formula& mask,
                const nn::AttentionOptions& options);
Tensor normalised(const Formula& x, const Shape& last, const Formula& weight, const Formula& bias,
                  double epsilon);

enum class Activation : std::uint8_t { relu, leaky_relu, elu, gelu, silu, sigmoid, softplus };
Formula activated(const Formula& x, Activation activation, double parameter);

template <class... A>
concept FloatingArrays = NumericArrays<A...> &&
    ((kind_of(static_type_of<ValueOf<A>>) == Kind::floating) && ...);

}  // namespace detail
namespace nn {

/// A cross-correlation: the filter is not flipped. Its axes are (outputs, channels / groups),
/// followed by the spatial axes.
template <class X, class W>
requires detail::NumericArrays<X, W>
[[nodiscard]] auto conv(const X& x, const W& weight, const ConvOptions& options = {}) {
  return detail::make_array<detail::Common<X, W>>(
      detail::convolved(detail::formula_of(x), detail::formula_of(weight), nullptr, options));
}
/// The same, plus one element of `bias` for each output channel.
template <class X, class W, class B>
requires detail::NumericArrays<X, W, B>
[[nodiscard]] auto conv(const X& x, const W& weight, const B& bias,
                        const ConvOptions& options = {}) {
  return detail::make_array<detail::Common<X, W, B>>(detail::convolved(
      detail::formula_of(x), detail::formula_of(weight), detail::formula_of(bias), options));
}

/// Ignores padding, and propagates NaN. A window that would extend past the padded end is omitted.
template <detail::NumericArrays X>
[[nodiscard]] auto max_pool(const X& x, const Shape& window, const PoolOptions& options = {}) {
  return detail::make_array<detail::ValueOf<X>>(
      detail::pooled(detail::ordered(x), detail::Reduction::max, window, options));
}
/// Padding counts as zeros.
template <detail::FloatingArrays X>
[[nodiscard]] auto mean_pool(const X& x, const Shape& window, const PoolOptions& options = {}) {
  return detail::make_array<detail::ValueOf<X>>(
      detail::pooled(detail::formula_of(x), detail::Reduction::mean, window, options));
}

/// Large inputs do not overflow. The result has the type of `x`; 16-bit floats compute as float.
template <detail::FloatingArrays X>
[[nodiscard]] auto softmax(const X& x, detail::Int axis = -1) {
  return detail::make_array<detail::ValueOf<X>>(
      detail::softmax(detail::formula_of(x), axis, false));
}
/// Finite even where `softmax` rounds to 0.
template <detail::FloatingArrays X>
[[nodiscard]] auto log_softmax(const X& x, detail::Int axis = -1) {
  return detail::make_array<detail::ValueOf<X>>(detail::softmax(detail::formula_of(x), axis, true));
}

/// `softmax(scale * q k^T) v`, without storing the scores. The shapes are (..., queries, depth),
/// (..., keys, depth) and (..., keys, width), and the leading axes broadcast.
template <class Q, class K, class V>
requires detail::FloatingArrays<Q, K, V>
[[nodiscard]] auto attention(const Q& q, const K& k, const V& v,
                             const AttentionOptions& options = {}) {
  return detail::make_array<detail::Common<Q, K, V>>(detail::attended(
      detail::formula_of(q), detail::formula_of(k), detail::formula_of(v), nullptr, options));
}
/// The mask broadcasts to (..., queries, keys). A bool one is true for the keys that a query sees,
/// and a floating one is added to the scores.
template <class Q, class K, class V, detail::NumericArrays M>
requires detail::FloatingArrays<Q, K, V> &&
    (detail::FloatingArrays<M> || std::is_same_v<detail::ValueOf<M>, bool>)
        [[nodiscard]] auto attention(const Q& q, const K& k, const V& v, const M& mask,
                                     const AttentionOptions& options = {}) {
  return detail::make_array<detail::Common<Q, K, V>>(
      detail::attended(detail::formula_of(q), detail::formula_of(k), detail::formula_of(v),
                       detail::formula_of(mask), options));
}

/// Normalises over the trailing axes, which must match `last`, or the weight and the bias.
template <detail::FloatingArrays X>
[[nodiscard]] auto layer_norm(const X& x, const Shape& last, double epsilon = 1e-5) {
  return detail::make_array<detail::ValueOf<X>>(
      detail::normalised(detail::formula_of(x), last, nullptr, nullptr, epsilon));
}
template <class X, class W, class B>
requires detail::FloatingArrays<X, W, B>
[[nodiscard]] auto layer_norm(const X& x, const W& weight, const B& bias, double epsilon = 1e-5) {
  return detail::make_array<detail::Common<X, W, B>>(
      detail::normalised(detail::formula_of(x), weight.shape(), detail::formula_of(weight),
                         detail::formula_of(bias), epsilon));
}

// The activations are elementwise, and so lazy.
#define WEFT_ACTIVATION(name, parameter, ...)                                           \
  template <detail::FloatingArrays X>                                                   \
  [[nodiscard]] auto name(const X& x __VA_OPT__(, ) __VA_ARGS__) {                      \
    return detail::make_expr<detail::ValueOf<X>>(                                       \
        detail::activated(detail::formula_of(x), detail::Activation::name, parameter)); \
  }
WEFT_ACTIVATION(relu, 0, )
WEFT_ACTIVATION(leaky_relu, slope, double slope = 0.01)
WEFT_ACTIVATION(elu, alpha, double alpha = 1)
/// The exact form, by the error function.
WEFT_ACTIVATION(gelu, 0, )
WEFT_ACTIVATION(silu, 0, )
WEFT_ACTIVATION(sigmoid, 0, )
/// `log(1 + exp(x))` without overflow; it has no threshold.
WEFT_ACTIVATION(softplus, 0, )
#undef WEFT_ACTIVATION

}  // namespace nn
}  // namespace weft
#pragma GCC visibility pop
