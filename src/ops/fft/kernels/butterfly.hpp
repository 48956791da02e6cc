// Complex arithmetic for Fourier kernels, and transforms of a few points held in registers. Unlike
// a formula's, this arithmetic fuses its products and has no cases for infinities.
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
/// Times -i.
inline Phasor turned(Phasor a) { return {a.imaginary, -a.real}; }

/// The forward transform of a power of two, or of an odd number, of points.
std::vector<Phasor> butterfly(const std::vector<Phasor>& points);

}  // namespace weft::detail
