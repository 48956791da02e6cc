// Complex arithmetic for the FFT kernel, and transforms of a few points held in registers. Unlike a
// formula's arithmetic, it fuses its products and has no special cases for infinities.
#pragma once

#include "codegen/builder.hpp"

namespace weft::detail {

struct Phasor {
  ir::Value real;
  ir::Value imaginary;
};

inline Phasor operator+(Phasor a, Phasor b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
inline Phasor operator-(Phasor a, Phasor b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
inline Phasor operator*(Phasor a, ir::Term b) { return {a.real * b, a.imaginary * b}; }
Phasor operator*(Phasor a, Phasor b);
/// `a * b + c`.
Phasor multiply_add(Phasor a, ir::Term b, Phasor c);
inline Phasor conjugate(Phasor a) { return {a.real, -a.imaginary}; }
inline Phasor times_minus_i(Phasor a) { return {a.imaginary, -a.real}; }

/// The forward transform. Its cost grows with the square of the largest odd factor of their number.
std::vector<Phasor> butterfly(const std::vector<Phasor>& points);

}  // namespace weft::detail
