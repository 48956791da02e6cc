// The part of Eigen's support that must hold even where `weft/eigen.hpp` is not included, because
// Eigen's defaults would compile and give wrong numbers. It needs none of Eigen's headers.
#pragma once

#include "weft/detail/lifting.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// Eigen refers to a part of a complex number by casting its address, which holds no number here.
template <class Complex, class Part>
struct NoReferenceToPart {
  static Part& run(const Complex& z) {
    static_assert(sizeof(Complex) == 0,
                  "weft: Eigen cannot refer to a part of a complex Val. Include <weft/eigen.hpp>, "
                  "and call real() and imag() on a const expression");
    return run(z);
  }
};

}  // namespace weft::detail
#pragma GCC visibility pop

// NOLINTBEGIN(readability-identifier-naming): the names are Eigen's
namespace Eigen {

template <class T>
struct NumTraits;
template <class T>
struct GenericNumTraits;

/// By default Eigen takes an unknown type as real, and leaves out every conjugation.
template <class T>
struct NumTraits<weft::Val<std::complex<T>>> : GenericNumTraits<weft::Val<std::complex<T>>> {
  using Real = weft::Val<T>;
  enum { IsComplex = 1, IsSigned = 1, ReadCost = 2, AddCost = 2, MulCost = 6 };

  static Real epsilon() { return NumTraits<T>::epsilon(); }
  static Real dummy_precision() { return NumTraits<T>::dummy_precision(); }
  static int digits10() { return NumTraits<T>::digits10(); }
};

namespace internal {

template <class Scalar>
struct real_ref_impl;
template <class Scalar>
struct imag_ref_impl;

template <weft::detail::IsVal V>
requires weft::detail::is_complex_number<weft::detail::Unlifted<V>>
struct real_ref_impl<V> : weft::detail::NoReferenceToPart<V, typename NumTraits<V>::Real> {
};
template <weft::detail::IsVal V>
requires weft::detail::is_complex_number<weft::detail::Unlifted<V>>
struct imag_ref_impl<V> : weft::detail::NoReferenceToPart<V, typename NumTraits<V>::Real> {
};

}  // namespace internal
}  // namespace Eigen
// NOLINTEND(readability-identifier-naming)
