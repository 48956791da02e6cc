// Reads the operands of a product, and applies its consumer and its reduction.
#include "ops/matmul/kernels/product_writer.hpp"

#include <algorithm>

#include "loops/element_memory.hpp"
#include "loops/schedules.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

Factor factor_of(const BufferRef& buffer, bool is_left) {
  const Layout& layout = buffer.layout;
  const int size = size_of(layout.type), last = layout.shape.rank() - 1;
  const int across = is_left ? last - 1 : last, along = is_left ? last : last - 1;
  const bool is_depth_contiguous = layout.strides[along] == size;
  Factor factor{buffer,
                layout.shape[across],
                layout.shape[along],
                is_depth_contiguous,
                layout.strides[is_depth_contiguous ? across : along] / size,
                {}};
  for (int axis = 0; axis < last - 1; ++axis)
    factor.steps.push_back(layout.shape[axis] == 1 ? 0 : layout.strides[axis] / size);
  return factor;
}

bool has_narrow_offsets(const Factor& factor) {
  const Layout& layout = factor.buffer.layout;
  std::int64_t bytes = 0;
  for (int axis = 0; axis < layout.shape.rank(); ++axis)
    bytes += layout.shape[axis] * layout.strides[axis] * (layout.shape[axis] > 1 ? 1 : 0);
  return bytes / align_of(layout.type) <= INT32_MAX;
}

std::vector<Side> formulas_of(const Epilogue& epilogue) {
  if (epilogue.reduces == Lines::none) return {epilogue.consumer};
  return {epilogue.consumer, epilogue.result};
}

bool wants_position(const Epilogue& epilogue) {
  return epilogue.reduction == Reduction::argmin || epilogue.reduction == Reduction::argmax;
}

/// Each scalar of a partial result has an array of its own, with this much room for an element.
constexpr std::int64_t partial_scalar_bytes = 8;

}  // namespace

bool Factor::has_vectors(int width) const {
  const auto is_whole = [&](std::int64_t elements) { return elements % width == 0; };
  return (buffer.misalignment + buffer.offset) % (width * size_of(buffer.layout.type)) == 0 &&
         is_whole(is_depth_contiguous ? depth : lines) && is_whole(leading) &&
         std::ranges::all_of(steps, is_whole);
}

bool has_aligned_vectors(const BufferRef& matrices) {
  return factor_of(matrices, true).has_vectors(vector_bytes / size_of(matrices.layout.type));
}

TiledProduct::TiledProduct(Epilogue what_follows, std::vector<BufferRef> all, bool swaps_sides)
    : epilogue(std::move(what_follows)),
      buffers(std::move(all)),
      is_transposed(swaps_sides),
      batch(batch_of(product_shape(buffers[0].layout.shape, buffers[1].layout.shape))),
      rows(factor_of(buffers[swaps_sides ? 1 : 0], !swaps_sides)),
      columns(factor_of(buffers[swaps_sides ? 0 : 1], swaps_sides)) {}

ProductWriter::ProductWriter(const TiledProduct& product, const std::string& name, int group_size,
                             const Target& target)
    : SideWriter(formulas_of(product.epilogue), product.buffers, name, group_size, target),
      product_(product),
      has_fma_(target.has_groups() || target.vector_bytes != 16),
      offset_type_(index_type_for(
          has_narrow_offsets(product.rows) && has_narrow_offsets(product.columns), target)) {
  for (const Factor* factor : {&product.rows, &product.columns}) {
    source_of(*factor) = {
        bound("factor", ir::memory_type(product.type()), ir::Passing::read_pointer,
              factor->buffer.slot, factor->buffer.offset),
        number("leading", factor->leading, offset_type_), constant(offset_type_, 0)};
  }
}

void ProductWriter::choose_matrix(Value number) {
  matrix_.assign(product_.batch.size(), index(0));
  for (int axis = product_.batch.rank(); axis-- > 0;) {
    const Value extent = StepWriter::number("batch", product_.batch[axis]);
    matrix_[axis] = number % extent;
    number = number / extent;
    for (const Factor* factor : {&product_.rows, &product_.columns}) {
      Value& origin = source_of(*factor).origin;
      origin = origin + convert(matrix_[axis], offset_type_) *
                            StepWriter::number("step", factor->steps[axis], offset_type_);
    }
  }
}

Value ProductWriter::offset_in_factor(const Factor& factor, Value line, Value k) {
  const Source& source = source_of(factor);
  const Value slow = convert(factor.is_depth_contiguous ? line : k, offset_type_),
              fast = convert(factor.is_depth_contiguous ? k : line, offset_type_);
  return (source.origin + slow * source.leading + fast) * ir::parts_of(product_.type());
}

SideWriter::Numbers ProductWriter::load_factor(const Factor& factor, Value line, Value k,
                                               int width) {
  const Type type = product_.type();
  const Value memory = source_of(factor).memory, offset = offset_in_factor(factor, line, k);
  const int parts = ir::parts_of(type);
  std::vector<Value> scalars;
  if (width > 1) scalars = load_vector(memory, offset, width * parts);
  for (int part = 0; width == 1 && part < parts; ++part)
    scalars.push_back(load(memory, offset + part));
  Numbers elements;
  for (std::size_t i = 0; i < scalars.size(); i += parts) {
    elements.push_back(
        ir::convert(ir::from_memory(type, std::span(scalars).subspan(i)), product_.total_type()));
  }
  return elements;
}

void ProductWriter::copy_factor(const Factor& factor, Value line, Value k, Value local, Value to) {
  copy_to_local(local, to, source_of(factor).memory, offset_in_factor(factor, line, k));
}

void ProductWriter::prefetch_factor(const Factor& factor, Value line, Value k) {
  prefetch_at(source_of(factor).memory, offset_in_factor(factor, line, k));
}

void ProductWriter::prefetch_at(Value memory, Value offset) {
  atomic(ir::AtomicKind::load, alias(memory, integer_type(false, size_of(memory.type()))), offset,
         {});
}

Number ProductWriter::multiply_add(const Number& a, const Number& b, const Number& total) const {
  if (a.is_pair()) {
    return {
        multiply_add(-a.imaginary, b.imaginary, multiply_add(a.real, b.real, total.real)).real,
        multiply_add(a.imaginary, b.real, multiply_add(a.real, b.imaginary, total.imaginary)).real};
  }
  if (has_fma_ && kind_of(a.type()) == Kind::floating)
    return ir::call(Op::fma, {a.real, b.real, total.real});
  return plus(total, times(a, b));
}

SideWriter::Coordinates ProductWriter::place_of(Value row, Value column) const {
  Coordinates at = matrix_;
  at.push_back(product_.is_transposed ? column : row);
  at.push_back(product_.is_transposed ? row : column);
  return at;
}

SideWriter::Numbers ProductWriter::consumed(Value row, Value column, Numbers totals) {
  for (Number& total : totals) total = ir::convert(total, product_.type());
  return consume(0, place_of(row, column), product_.batch.rank() + (product_.is_transposed ? 0 : 1),
                 totals);
}

void ProductWriter::store_consumed(Value row, Value column, const Numbers& values) {
  write(run_at(place_of(row, column), product_.batch.rank() + 1, static_cast<int>(values.size())),
        values);
}

LineReducer::LineReducer(ProductWriter& out, const Epilogue& epilogue, std::int64_t splits,
                         Slot partials)
    : out_(out),
      epilogue_(epilogue),
      reducer_(out, epilogue.reduction, epilogue.consumer->root->type) {
  if (splits == 1) return;
  const std::int64_t lines = count_of(epilogue.reduced_shape);
  lines_ = out.number("lines", lines);
  for (const Value& scalar : reducer_.identity()) {
    partials_.push_back(out.bound("partial", ir::memory_type(scalar.type()),
                                  ir::Passing::write_pointer, partials,
                                  std::ssize(partials_) * partial_scalar_bytes * splits * lines));
  }
}

Slot LineReducer::add_partials(const TiledProduct& product, std::int64_t splits, Plan& plan) {
  if (splits == 1) return product.buffers.back().slot;
  const Epilogue& epilogue = product.epilogue;
  // A position or a rounding error may stand beside each part.
  const std::int64_t scalars = 2 * std::int64_t{ir::parts_of(epilogue.consumer->root->type)};
  return plan.add_temporary(scalars * partial_scalar_bytes * splits *
                            count_of(epilogue.reduced_shape));
}

State LineReducer::start(Value position) {
  State state = reducer_.identity();
  if (wants_position(epilogue_)) state[1] = out_.convert(position, Type::i32);
  return state;
}

State LineReducer::advance(State running, const std::vector<Number>& terms,
                           const std::vector<Value>& positions, const std::vector<Value>& counted) {
  if (!wants_position(epilogue_))
    return reducer_.combine(running, reducer_.lift({&terms, 1}, {}, counted));
  for (std::size_t i = 0; i < terms.size(); ++i) {
    // The first NaN wins, as no comparison with it holds, and then nothing replaces it.
    const Value term = terms[i].real, best = running[0];
    Value is_open = ir::equal(best, best);
    if (!counted.empty()) is_open = is_open & counted[i];
    const Value takes = is_open & !(seeks_least(epilogue_.reduction) ? term >= best : term <= best);
    running = {ir::select(takes, term, best),
               ir::select(takes, out_.convert(positions[i], Type::i32), running[1])};
  }
  return running;
}

State LineReducer::settled(State running) {
  if (wants_position(epilogue_)) running[1] = out_.convert(running[1], Type::i64);
  return running;
}

void LineReducer::store(Value line, Value split, const State& state) {
  if (partials_.empty()) store_result(line, state);
  else reducer_.store(partials_, split * lines_ + line, state);
}

void LineReducer::store_result(Value line, const State& state) {
  const Shape& shape = epilogue_.reduced_shape;
  SideWriter::Coordinates at(shape.size(), out_.index(0));
  for (int axis = shape.rank(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (std::all_of(shape.begin(), shape.begin() + axis, [](auto extent) { return extent == 1; })) {
      at[axis] = line;
      break;
    }
    const Value extent = out_.number("kept", shape[axis]);
    at[axis] = line % extent;
    line = line / extent;
  }
  out_.store(at, reducer_.finish(state).begin()->second);
}

State LineReducer::load_partial(Value line, Value split) {
  return reducer_.load(partials_, split * lines_ + line);
}

void combine_splits(const TiledProduct& product, std::int64_t splits, Slot partials,
                    const Target& target, Plan& plan) {
  if (splits == 1) return;
  const int items = target.has_groups() ? group_items : 1;
  const int items_per_line = target.has_groups() ? 32 : 1;
  const std::int64_t lines = count_of(product.epilogue.reduced_shape);
  ProductWriter out(product, "matmul_splits", items, target);
  LineReducer lines_out(out, product.epilogue, splits, partials);
  Reducer& reducer = lines_out.reducer();
  const Value item = target.has_groups() ? out.item_index() : out.constant(Type::i32, 0);
  const Value own = out.as_index(out.group_index()) * (items / items_per_line) +
                    out.as_index(item / items_per_line);
  const Value count = out.number("count", lines), line = ir::minimum(own, count - 1);
  const State total = reducer.variables();
  out.loop(out.as_index(item % items_per_line), out.number("splits", splits), items_per_line,
           [&](Value split) { reducer.absorb(total, lines_out.load_partial(line, split)); });
  for (int gap = items_per_line / 2; gap > 0; gap /= 2)
    reducer.absorb(total, reducer.shuffle(reducer.read(total), item ^ gap));
  out.when(ir::equal(item % items_per_line, 0) & (own < count),
           [&] { lines_out.store_result(line, reducer.read(total)); });
  out.add_launch(divide_up(lines, items / items_per_line));
  out.add_to(plan);
}

std::string product_kernel_name(const Epilogue& epilogue) {
  return epilogue.reduces == Lines::none ? "matmul"
                                         : text("matmul_{}", name_of(epilogue.reduction));
}

void schedule_tiled_product(const Epilogue& epilogue, const std::vector<BufferRef>& buffers,
                            const Target& target, Plan& plan) {
  if (target.has_groups())
    schedule_gpu_tiles({epilogue, buffers, epilogue.reduces == Lines::columns}, target, plan);
  else schedule_cpu_tiles({epilogue, buffers, epilogue.reduces == Lines::rows}, target, plan);
}

}  // namespace weft::detail
