// Picking elements by a mask.
#include "ops/evaluation.hpp"
#include "ops/scatter/scatter.hpp"
#include "support/text.hpp"
#include "weft/indexing.hpp"

namespace weft::detail {
namespace {

/// The coordinates at which the mask is set, as one formula for each axis.
std::vector<Formula> coordinate_formulas(const Formula& mask, const char* operation) {
  if (mask->shape.empty())
    throw ShapeError(text("{}: a 0-d array has no axis. Use flatnonzero.", operation));
  const Place place = place_of(mask);
  Formula rest = read(Selection(mask, place).positions(place.device));
  std::vector<Formula> formulas(mask->shape.size());
  for (std::size_t axis = formulas.size() - 1; axis > 0; --axis) {
    formulas[axis] = call(Op::fmod, rest, mask->shape[axis]);
    rest = rest / mask->shape[axis];
  }
  formulas[0] = rest;
  return formulas;
}

}  // namespace

Formula mask_for(const Shape& shape, const Formula& mask, const char* operation) {
  const Formula truth = convert(mask, Type::b8);
  if (mask->shape.empty() || mask->shape.rank() == shape.rank())
    return broadcast(truth, shape, operation);
  if (count_of(mask->shape) == count_of(shape)) return reshape(truth, shape);
  throw ShapeError(
      text("{}: the mask {} needs the rank of the array {}. To choose rows, use compress(mask, x, "
           "0), or mask(all(), newaxis).",
           operation, to_string(mask->shape), to_string(shape)));
}

Selection::Selection(const Formula& mask, Place place)
    : mask_(flattened(materialised(convert(mask, Type::b8), place))),
      count_(reduce_to_host<std::int64_t>(Reduction::sum, mask_, place)) {
  const Type type = count_ >> 31 == 0 ? Type::i32 : Type::i64;
  ranks_ = materialised(scan_along(convert(mask_, type), 0, Reduction::sum, true), place);
}

Tensor Selection::pick(const Formula& source, Place place) const {
  Tensor picked = allocate(source->type, {count_}, place);
  scatter_along(picked, choose(mask_, convert(ranks_, Type::i64), -1), flattened(source), 0,
                node::Scatter::Mode::distinct);
  return picked;
}

Tensor extracted(const Formula& mask, const Formula& source) {
  const Place place = result_place({mask, source}, "extract");
  return Selection(mask_for(source->shape, mask, "extract"), place).pick(source, place);
}

Tensor compressed(const Formula& mask, Formula source, Bound axis) {
  const Place place = result_place({mask, source}, "compress");
  const int along = axis_or_flatten(source, axis, "compress");
  if (mask->shape != Shape{source->shape[along]}) {
    throw ShapeError(text("compress: the mask {} must be a vector as long as axis {} of {}.",
                          to_string(mask->shape), along, to_string(source->shape)));
  }
  return evaluate(gather(source, read(Selection(mask, place).positions(place.device)), along),
                  place);
}

Tensor flat_positions(const Formula& mask) {
  return Selection(mask, place_of(mask)).positions(place_of(mask));
}

std::vector<Tensor> coordinates(const Formula& mask) {
  if (mask->shape.rank() == 1) return {flat_positions(mask)};
  std::vector<Tensor> results;
  for (const Formula& formula : coordinate_formulas(mask, "nonzero"))
    results.push_back(evaluate(formula, place_of(mask)));
  return results;
}

Tensor coordinate_rows(const Formula& mask) {
  return evaluate(stack(coordinate_formulas(mask, "argwhere"), 1), place_of(mask));
}

}  // namespace weft::detail
