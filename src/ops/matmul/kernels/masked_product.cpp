// A thin product whose large operand has some of its lines masked to zero, as derivatives have.
//
// Applying the mask would copy the large operand, which takes twice as long as the product. So the
// thin operand is masked instead. That gives the same result, unless a masked line holds a NaN or
// an infinity. The elements that it spoils are then NaN, and a last kernel sums those again.
#include <algorithm>

#include "loops/element_memory.hpp"
#include "loops/schedules.hpp"
#include "ops/matmul/products.hpp"
#include "ops/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// A wider product is limited by arithmetic, so it gains little, and would be slow to sum again.
constexpr std::int64_t max_thin_width = 32;
/// How many times larger than the other operand, and than the result, the masked one must be.
constexpr std::int64_t min_size_ratio = 4;

struct MaskedSide {
  bool is_left;
};

/// (product, a, b, mask), of one rank. It replaces each NaN of the product by the sum of its terms,
/// with the mask applied to one side.
class ResumOp final : public OpDefWith<MaskedSide> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "matmul"; }
  Inferred infer(std::span<const Formula> in) const override { return {in[0]->type, in[0]->shape}; }
  Traits traits() const override { return {.reads_transposes = true, .has_known_traffic = false}; }
  bool accepts(std::span<const BufferRef> buffers, const Target& target) const override {
    if (buffers.size() == 1 || buffers.size() == 5) return OpDef::accepts(buffers, target);
    const BufferRef& last = buffers.back();
    const auto is_whole = [&](std::int64_t bytes) {
      return bytes % size_of(last.layout.type) == 0;
    };
    return is_whole(last.misalignment + last.offset) &&
           std::ranges::all_of(last.layout.strides, is_whole);
  }

  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    const Layout& layout = buffers[0].layout;
    const int items = target.has_groups() ? group_items : 1;
    const std::int64_t count = count_of(layout.shape), span = target.has_groups() ? items : 4096;
    StepWriter out(text("resum_{}", ir::short_name(layout.type)), items, false, target);
    const ElementMemory product(out, "product", buffers[0]),
        result(out, "out", buffers[4], ir::Passing::write_pointer);
    const ir::Value first = out.group_index() * span;
    const ir::Value end = ir::minimum(first + span, out.number("count", count));
    const ir::Value own = target.has_groups() ? first + out.as_index(out.item_index()) : first;
    out.loop(own, end, items, [&](ir::Value at) {
      const ir::Number value = product.load(at);
      out.when(
          ir::apply(Op::isnan, std::array{value}).real,
          [&] { result.store(at, sum_of_terms(out, buffers, at)); },
          [&] { result.store(at, value); });
    });
    out.add_launch(divide_up(count, span));
    out.add_to(plan);
  }

 private:
  /// Element `at` of the product.
  ir::Number sum_of_terms(StepWriter& out, const std::vector<BufferRef>& buffers,
                          ir::Value at) const {
    const Layout& product = buffers[0].layout;
    const int last = product.shape.rank() - 1;
    std::vector<ir::Value> position(last + 1);
    for (int axis = last; axis >= 0; --axis) {
      const ir::Value extent = out.number("extent", product.shape[axis]);
      position[axis] = at % extent;
      at = at / extent;
    }
    const ir::NumberStore total("total", ir::zero_of(out, product.type));
    out.loop(0, out.number("depth", buffers[1].layout.shape[last]), 1, [&](ir::Value k) {
      const auto load = [&](const char* label, const BufferRef& buffer, bool on_left) {
        const Layout& layout = buffer.layout;
        ir::Value index = out.index(0);
        for (int axis = 0; axis <= last; ++axis) {
          if (layout.shape[axis] == 1) continue;
          index = index + (axis == (on_left ? last : last - 1) ? k : position[axis]) *
                              out.number("stride", layout.strides[axis] / size_of(layout.type));
        }
        return ElementMemory(out, label, buffer).load(index);
      };
      std::array factors{load("a", buffers[1], true), load("b", buffers[2], false)};
      ir::Number& large = factors[is_left ? 0 : 1];
      large =
          ir::choose(load("mask", buffers[3], is_left).real, large, ir::zero_of(out, large.type()));
      total.assign(plus(total.read(), product_of(factors[0], factors[1])));
    });
    return total.read();
  }

  /// A real factor multiplies each part of a complex one, as it does in the product itself.
  static ir::Number product_of(const ir::Number& a, const ir::Number& b) {
    if (a.is_pair() == b.is_pair()) return times(a, b);
    return a.is_pair() ? product_of(b, a) : ir::Number(a.real * b.real, a.real * b.imaginary);
  }
};

struct MaskedArray {
  Formula values, mask;
};

/// Takes apart `where(mask, values, 0)`, or a view of it. The mask gets the rank of the values.
std::optional<MaskedArray> as_masked_array(const Formula& x) {
  if (const auto* moved = x->as<node::Reindex>()) {
    const std::optional<MaskedArray> inner = as_masked_array(x->operands[0]);
    if (!inner) return std::nullopt;
    return MaskedArray{reindex(inner->values, moved->map),
                       reindex_without_broadcast(inner->mask, moved->map)};
  }
  if (!is_apply(x, Op::where) || x->operands[1]->shape != x->shape) return std::nullopt;
  const auto* other = x->operands[2]->as<node::Argument>();
  if (other == nullptr || other->literal || other->bits != Literal(false).as(x->type, "matmul"))
    return std::nullopt;
  return MaskedArray{x->operands[1], with_rank(x->operands[0], x->shape.rank())};
}

/// A formula has to be written out for the product anyway, and its mask then costs nothing.
bool is_in_memory(const Formula& x) {
  if (x->as<node::Reindex>() != nullptr || x->as<node::Reshape>() != nullptr)
    return is_in_memory(x->operands[0]);
  return x->as<node::Parameter>() != nullptr || x->as<node::Constant>() != nullptr ||
         x->as<node::GetResult>() != nullptr || op_of(*x) != nullptr;
}

}  // namespace

Formula thin_masked_product(const Formula& a, const Formula& b, const ProductOptions& options) {
  const Shape shape = product_shape(a->shape, b->shape);
  const int last = shape.rank() - 1;
  // With fewer elements than terms, too few items would share the work of summing again.
  if (kind_of(a->type) < Kind::floating || is_half(a->type) || count_of(shape) < a->shape[last])
    return nullptr;
  for (const bool is_left : {true, false}) {
    const Formula &large = is_left ? a : b, &thin = is_left ? b : a;
    const std::optional<MaskedArray> found = as_masked_array(large);
    if (!found || !is_in_memory(found->values) ||
        found->mask->shape[is_left ? last - 1 : last] != 1 ||
        shape[is_left ? last : last - 1] > max_thin_width ||
        count_of(large->shape) / min_size_ratio < std::max(count_of(thin->shape), count_of(shape)))
      continue;
    // Multiplying by 0 keeps the thin operand's own NaNs, which the masked product has too.
    const Formula moved = choose(swapped(found->mask), thin, Term(thin) * 0);
    const Formula product = is_left ? matrix_product(found->values, moved, options)
                                    : matrix_product(moved, found->values, options);
    return make_op<ResumOp>({is_left}, {product, is_left ? found->values : moved,
                                        is_left ? moved : found->values, found->mask});
  }
  return nullptr;
}

}  // namespace weft::detail
