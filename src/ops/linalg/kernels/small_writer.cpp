// Shares small matrices among items, and moves them through a tile.
#include "ops/linalg/kernels/small_writer.hpp"

#include <algorithm>
#include <cstdlib>

#include "ops/linalg/kernels/arithmetic.hpp"
#include "support/integers.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// Up to this size, a GPU's loop over columns is unrolled. That saves a quarter of the time, but
/// the code grows with the square of the size, and so does the wait for the compiler.
constexpr int max_unrolled_size = 8;

}  // namespace

SmallWriter::TaskShape SmallWriter::shape_for(const Layout& matrices, std::int64_t sides,
                                              int min_width, const Target& target) {
  const int size = static_cast<int>(matrices.shape[1]), bytes = size_of(matrices.type);
  TaskShape shape{};
  shape.task_items = 1;
  shape.held_rows = size;
  shape.tile_sides = static_cast<int>(std::clamp<std::int64_t>(sides, 1, std::max(size, 4)));
  // Odd steps put the rows that a subgroup reads in different banks.
  shape.pitch = std::max(min_width, shape.tile_sides) | 1;
  shape.task_step = size * shape.pitch | 1;

  // Each task repeats the factorisation, so it takes several tiles of sides once there are enough
  // tasks to fill the device.
  constexpr std::int64_t max_side_tiles = 16;
  const std::int64_t enough_tasks = target.has_groups() ? 1 << 16 : 1 << 10;
  const std::int64_t tiles = divide_up(std::max<std::int64_t>(sides, 1), shape.tile_sides);
  shape.parts = divide_up(
      tiles, std::clamp<std::int64_t>(matrices.shape[0] * tiles / enough_tasks, 1, max_side_tiles));
  shape.side_tiles = divide_up(tiles, shape.parts);

  if (!target.has_groups()) {
    constexpr int lanes = 16, max_scalar_tasks = 2;
    shape.tile_tasks = matrices.shape[0] * shape.parts <= max_scalar_tasks ? 1 : lanes;
    return shape;
  }
  // An item with more rows shares the cost of each shuffle among them. It also has more registers
  // and more code, so that fewer items run at once and the compiler takes longer. These sizes
  // were the fastest on an H100.
  constexpr int items = 128;
  const int max_held_bytes = size <= max_unrolled_size ? 128 : 256;
  while (shape.held_rows > 1 && shape.held_rows * size * bytes > max_held_bytes)
    shape.held_rows = static_cast<int>(divide_up(size, shape.task_items *= 2));
  shape.tile_tasks = items / shape.task_items;
  if (shape.tile_tasks * shape.task_step * bytes > target.group_local_bytes() / 2)
    shape.tile_tasks /= 2;
  return shape;
}

SmallWriter::SmallWriter(const std::string& name, const std::vector<BufferRef>& buffers,
                         std::int64_t sides, int min_width, const Target& target)
    : SmallWriter(name, buffers, sides, shape_for(buffers[0].layout, sides, min_width, target),
                  target) {}

SmallWriter::SmallWriter(const std::string& name, const std::vector<BufferRef>& buffers,
                         std::int64_t sides, const TaskShape& shape, const Target& target)
    : StepWriter(name, target.has_groups() ? shape.tile_tasks * shape.task_items : 1,
                 has_narrow_offsets(buffers), target),
      on_gpu_(target.has_groups()),
      size_(static_cast<int>(buffers[0].layout.shape[1])),
      count_(buffers[0].layout.shape[0]),
      sides_(sides),
      shape_(shape),
      tile_(*this, "tile", buffers[0].layout.type, shape.tile_tasks * shape.task_step),
      tasks_(number("tasks", count_ * shape.parts)),
      last_side_(number("last_side", sides - 1)) {
  if (shape.parts > 1) parts_ = divisor("parts", shape.parts);
}

SmallWriter::Registers::Registers(SmallWriter& out, const std::string& name, Type type, int count)
    : out_(&out), type_(type) {
  for (int part = 0; part < ir::parts_of(type); ++part) {
    parts_.push_back(out.on_gpu_ ? out.private_array(real_type(type), count)
                                 : out.array(name, real_type(type), count * out.shape_.tile_tasks));
  }
}

Value SmallWriter::Registers::place_of(ir::Term slot) const {
  return out_->on_gpu_ ? out_->small(slot)
                       : out_->as_index(out_->small(slot)) * out_->shape_.tile_tasks + out_->task_;
}

Number SmallWriter::Registers::get(ir::Term slot) const {
  std::vector<Value> values = parts_;
  for (Value& value : values) value = out_->load(value, place_of(slot));
  return {type_, values};
}

void SmallWriter::Registers::set(ir::Term slot, const Number& value) const {
  for (std::size_t i = 0; const Value& part : value.parts())
    out_->store(parts_[i++], place_of(slot), part);
}

HeldColumn SmallWriter::Registers::column(ir::Term number) const {
  HeldColumn values(out_->held_rows());
  for (int held = 0; held < out_->held_rows(); ++held)
    values[held] = get(out_->small(number) * out_->held_rows() + held);
  return values;
}

void SmallWriter::Registers::set_column(const HeldColumn& values, ir::Term number) const {
  for (int held = 0; held < std::ssize(values); ++held)
    set(out_->small(number) * static_cast<int>(values.size()) + held, values[held]);
}

SmallWriter::Matrices SmallWriter::matrices(const std::string& name, const BufferRef& buffer,
                                            ir::Passing passing) {
  const Layout& layout = buffer.layout;
  Matrices made{{*this, name, buffer, passing},
                {},
                layout.shape[1] == 1 || std::abs(layout.strides[2]) <= std::abs(layout.strides[1])};
  for (std::size_t axis = 0; axis < 3; ++axis)
    made.strides[axis] = number("stride", layout.strides[axis] / size_of(layout.type));
  return made;
}

void SmallWriter::check_with(std::uint64_t label, std::int64_t count, Plan& plan) {
  bad_.emplace(*this, count_, label, count, plan);
}

void SmallWriter::write(const Body& body, Plan& plan) {
  const std::int64_t tiles = divide_up(count_ * shape_.parts, shape_.tile_tasks);
  std::int64_t groups = tiles;
  if (on_gpu_) {
    first_task_ = as_index(group_index()) * shape_.tile_tasks;
    task_ = item_index() / shape_.task_items;
    body();
  } else {
    // A group has enough elements to repay the cost of handing it to a thread.
    constexpr std::int64_t group_elements = 1 << 13;
    const std::int64_t group_tiles =
        divide_up(group_elements, shape_.side_tiles * shape_.tile_tasks * size_ * size_);
    const Value step = number("group_tasks", group_tiles * shape_.tile_tasks);
    const Value begin = group_index() * step;
    loop(begin, ir::minimum(begin + step, tasks_), shape_.tile_tasks, [&](Value first) {
      first_task_ = first;
      body();
    });
    groups = divide_up(tiles, group_tiles);
  }
  // The barrier before the tile was stored came after every `mark_bad`.
  if (bad_) bad_->finish_group(groups);
  add_launch(groups);
  add_to(plan);
}

void SmallWriter::mark_bad(Value is_bad) {
  if (bad_) when(is_bad & is_writer(), [&] { bad_.value().mark(matrix()); });
}

void SmallWriter::for_tasks(const Body& body) {
  if (on_gpu_) return body();
  const auto in_lane = [&](Value lane) {
    task_ = lane;
    body();
  };
  if (shape_.tile_tasks == 1) in_lane(index(0));
  else lanes(index(shape_.tile_tasks), shape_.tile_tasks, in_lane);
}

void SmallWriter::for_side_tiles(const LoopBody& body) {
  if (sides_ == shape_.tile_sides) body(index(0));
  else loop(0, number("side_tiles", shape_.side_tiles), 1, body);
}

void SmallWriter::await_task() {
  if (shape_.task_items > 1) subgroup_barrier();
}

void SmallWriter::for_columns(const LoopBody& body) {
  if (on_gpu_ && size_ <= max_unrolled_size) unrolled(size_, body);
  else loop(small(0), size_, 1, body);
}

void SmallWriter::for_steps(ir::Term end, const LoopBody& body) {
  if (!on_gpu_) return loop(0, small(end), 1, body);
  if (end.value.builder == nullptr && small(end).id == small(size_).id)
    return unrolled(size_, body);
  unrolled(size_, [&](Value step) { when(step < small(end), [&] { body(step); }); });
}

void SmallWriter::set_slot(const Registers& registers, Value column, const HeldColumn& values) {
  if (!on_gpu_) return registers.set_column(values, column);
  // An array stays in registers only if each of its indices is a constant.
  unrolled(size_, [&](Value step) {
    for (int held = 0; held < std::ssize(values); ++held) {
      const Value slot = step * static_cast<int>(values.size()) + held;
      registers.set(slot, ir::choose(ir::equal(step, column), values[held], registers.get(slot)));
    }
  });
}

Value SmallWriter::small(ir::Term number) {
  return number.value.builder != nullptr ? number.value : constant(Type::i32, number.literal);
}

Value SmallWriter::place() {
  return shape_.task_items == 1 ? small(0) : item_index() & (shape_.task_items - 1);
}

Value SmallWriter::row(ir::Term held) { return small(held) * shape_.task_items + place(); }

Value SmallWriter::is_row(ir::Term held) {
  return shape_.task_items * shape_.held_rows == size_ ? constant(Type::b8, true)
                                                       : row(held) < size_;
}

Value SmallWriter::is_writer() { return ir::equal(place(), 0) & (task_number(task_) < tasks_); }

// A task beyond the last repeats that one, and stores nothing.
Value SmallWriter::matrix_of(Value task) {
  const Value known = ir::minimum(task_number(task), tasks_ - 1);
  return parts_ ? parts_->divide(known) : known;
}

// Neighbouring tasks take neighbouring tiles of sides.
Value SmallWriter::side_of(Value task, Value side_tile, Value column) {
  if (parts_) {
    side_tile =
        (side_tile - matrix_of(task)) * parts_->value + ir::minimum(task_number(task), tasks_ - 1);
  }
  return side_tile * shape_.tile_sides + as_index(column);
}

Value SmallWriter::side(Value side_tile, Value column) {
  return ir::minimum(side_of(task_, side_tile, column), last_side_);
}

Value SmallWriter::in_tile(Value task, Value row_number, Value column) {
  const Value within = row_number * shape_.pitch + column;
  return on_gpu_ ? task * shape_.task_step + within : as_index(within) * shape_.tile_tasks + task;
}

Number SmallWriter::tile_at(Value row_number, Value column) {
  if (shape_.task_items * shape_.held_rows > size_) {
    row_number = ir::minimum(row_number, size_ - 1);
    column = ir::minimum(column, shape_.pitch - 1);
  }
  return tile_.load(in_tile(task_, row_number, column));
}

void SmallWriter::set_tile(int held, Value row_number, Value column, const Number& value) {
  const auto put = [&] { tile_.store(in_tile(task_, row_number, column), value); };
  if ((held + 1) * shape_.task_items <= size_) put();
  else when(is_row(held), put);
}

void SmallWriter::for_elements(const Matrices& matrices, int width, std::optional<Value> side_tile,
                               const std::function<void(Value, Value, Value)>& visit) {
  const auto at = [&](Value task, Value outer, Value inner) {
    const Value i = matrices.is_row_major ? outer : inner,
                j = matrices.is_row_major ? inner : outer;
    Value exists = task_number(task) < tasks_, column = as_index(j);
    if (side_tile && sides_ > width) {
      column = side_of(task, *side_tile, j);
      exists = exists & (column <= last_side_);
      column = ir::minimum(column, last_side_);
    }
    const auto& [by_matrix, by_row, by_column] = matrices.strides;
    visit(in_tile(task, i, j),
          matrix_of(task) * by_matrix + as_index(i) * by_row + column * by_column, exists);
  };
  const int run = matrices.is_row_major ? width : size_, elements = size_ * width;
  if (!on_gpu_) {
    return loop(index(0), shape_.tile_tasks, 1, [&](Value task) {
      loop(small(0), elements / run, 1, [&](Value outer) {
        loop(small(0), run, 1, [&](Value inner) { at(task, outer, inner); });
      });
    });
  }
  const int items = kernel().group_size, total = shape_.tile_tasks * elements;
  barrier();
  unrolled(static_cast<int>(divide_up(total, items)), [&](Value round) {
    // Unsigned numbers are cheaper to divide. Spare items repeat the last element.
    Value flat = convert(round * items + item_index(), Type::u32);
    if (total % items != 0) flat = ir::minimum(flat, total - 1);
    at(convert(flat / elements, Type::i32), convert(flat % elements / run, Type::i32),
       convert(flat % run, Type::i32));
  });
}

void SmallWriter::load_tile(const Matrices& from, std::optional<Value> side_tile) {
  for_elements(
      from, side_tile ? shape_.tile_sides : size_, side_tile,
      [&](Value local, Value at, Value /*exists*/) { tile_.store(local, from.memory.load(at)); });
  if (on_gpu_) barrier();
}

void SmallWriter::store_tile(const Matrices& to, int width, std::optional<Value> side_tile) {
  for_elements(to, width, side_tile, [&](Value local, Value at, Value exists) {
    const Number element = tile_.load(local);
    when(exists, [&] { to.memory.store(at, element); });
  });
}

Number SmallWriter::from_item(const Number& value, Value item_place) {
  if (shape_.task_items == 1) return value;
  std::vector<Value> parts = value.parts();
  for (Value& part : parts) part = shuffle(part, item_index() - place() + item_place);
  return {value.type(), parts};
}

Number SmallWriter::over_rows(Op op, HeldColumn values) {
  for (std::size_t gap = 1; gap < values.size(); gap *= 2) {
    for (std::size_t i = 0; i + gap < values.size(); i += 2 * gap)
      values[i] = ir::apply(op, std::array{values[i], values[i + gap]});
  }
  Number total = values[0];
  for (int gap = 1; gap < shape_.task_items; gap *= 2)
    total = ir::apply(op, std::array{total, from_item(total, place() ^ gap)});
  return total;
}

}  // namespace weft::detail
