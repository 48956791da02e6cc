// The eigenvalues and eigenvectors of general matrices, in one order and phase on every device.
#include "ops/linalg/eig.hpp"

#include "frontend/jit/trace.hpp"
#include "ops/linalg/batch.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/linalg/scaled_matrices.hpp"
#include "ops/linalg/small.hpp"
#include "ops/op.hpp"
#include "passes/autodiff/special_functions.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Beyond this, one item of the kernel would need seconds for its matrix.
constexpr std::int64_t max_eig_kernel_rows = 64;

/// For each place in the results, which value goes there. They ascend by their real parts, and
/// where those differ only by rounding, as they do for a skew matrix, by their imaginary parts.
Formula order_of_eigenvalues(const Formula& values) {
  const Formula real = operate(Op::real, values), numbers = iota(values->shape[1]);
  const Term rounding = largest_size(as_row(values)) * 0x1p-40;
  const Term is_level =
      call(Op::less_equal, call(Op::abs, as_row(real) - as_column(real)), rounding);
  const Formula levels = reshape(
      reduce(Reduction::min, choose(is_level, as_row(real), INFINITY), Axes{2}, 0), real->shape);
  Term is_before = is_less(numbers, laid_along(numbers, 1, 3));
  for (const Formula& key : {real, operate(Op::imag, values), levels}) {
    is_before =
        is_less(as_row(key), as_column(key)) | (is_equal(as_row(key), as_column(key)) & is_before);
  }
  const Formula places = reshape(reduce(Reduction::sum, is_before, Axes{2}, 0), real->shape);
  const Term chosen = choose(is_equal(as_row(places), laid_along(numbers, 1, 3)), numbers, 0);
  return reshape(reduce(Reduction::max, chosen, Axes{2}, 0), real->shape);
}

/// Columns of length 1 whose largest element is real and positive. Among elements that are equally
/// large but for rounding, that is the first.
Formula normalised_eigenvectors(const Formula& vectors) {
  const std::int64_t size = vectors->shape[1];
  const Formula squares = squared_magnitude(vectors), rows = laid_along(iota(size), 1, 3);
  const Term largest = reduce(Reduction::max, detach(squares), Axes{1}, 0);
  const Term candidates = choose(is_less(squares, largest * (1 - 0x1p-26)), size - 1, rows);
  const Formula row = reduce(Reduction::min, candidates, Axes{1}, 0);
  const Formula pivot = gather_along(vectors, row, 1);
  const Term lengths = reduce(Reduction::sum, squares, Axes{1}, 0);
  const Term turned =
      vectors * (conjugated(pivot) * call(Op::rsqrt, squared_magnitude(pivot) * lengths));
  // Adding 0 keeps a real vector from printing imaginary parts of -0.
  return choose(is_equal(rows, row), call(Op::real, turned), turned) + 0;
}

}  // namespace

Formula eig_for(Device device, const Formula& node, bool with_vectors) {
  const std::int64_t count = node->operands[0]->shape[0], rows = node->operands[0]->shape[1];
  const bool is_faster = device.is_cpu() ? rows <= 8 && count >= 4096
                                         : rows <= max_small_rows ||
                                               (rows <= max_eig_kernel_rows && count >= 64 * rows);
  if (!is_faster && has_library(Service::factorings, Backend::cpu)) return nullptr;
  return eig_by_kernel(node, with_vectors, !device.is_cpu());
}

std::vector<Tensor> eig_parts(const Formula& a, bool with_vectors) {
  const Batch batch(with_vectors ? "eig" : "eigvals", a, nullptr, Batch::Library::never);
  batch.require_square();
  const std::int64_t count = batch.a->shape[0], size = batch.rows;
  const Type type = promote(batch.a->type, Type::c64);
  Formulas results{zeros_of(type, {count, size}), zeros_of(type, batch.a->shape)};
  results.resize(with_vectors ? 2 : 1);
  if (count * size == 0) return batch.evaluated(results);
  try {
    if (size > max_eig_kernel_rows) library_status(Service::factorings, Backend::cpu);
  } catch (const Unsupported& error) {
    throw Unsupported(
        text("{}: beyond {} rows it needs OpenBLAS, MKL or another LAPACK on the host: {}.",
             batch.name, max_eig_kernel_rows, error.what()));
  }

  // Floats are decomposed in double, as in NumPy. Balancing can make the smallest elements matter,
  // so large matrices are scaled down only as far as their squares need, as in LAPACK.
  constexpr int headroom = 450;
  ScaledMatrices input(convert(batch.a, wide_type(batch.a->type)), batch.name, headroom);
  // The derivative of the values needs the vectors.
  const bool finds_vectors = with_vectors || is_differentiating();
  const Formulas made =
      call_routine({.kind = Factoring::Kind::eig, .with_vectors = finds_vectors},
                   {swapped(input.matrices), unwritten(Type::c128, {count, size}),
                    unwritten(Type::c128, finds_vectors ? batch.a->shape : Shape{count, 1, 1})});
  input.note_status(made[1]);
  const Formula order = order_of_eigenvalues(made[2]);
  Formulas found{input.values(gather_along(made[2], order, 1))};
  if (finds_vectors) {
    found.push_back(input.vectors(gather_along(swapped(made[3]), as_row(order), 2)));
    found = with_rule(MatrixRule::eig, found, {batch.a});
  }
  results[0] = convert(found[0], type);
  if (with_vectors) results[1] = convert(normalised_eigenvectors(found[1]), type);
  return batch.evaluated(results);
}

}  // namespace weft::detail
