// Parts that the kernels of sorts and selections share.
#include "ops/sort/kernels/task.hpp"

#include "loops/lowering.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {

KeyReader::KeyReader(StepWriter& out, const SortTask& task, const KeyRows& rows)
    : out_(out),
      keys_(out.bound("keys", task.bits_type(), ir::Passing::read_pointer, rows.keys, 0)),
      positions_(
          out.bound("positions", task.position_type, ir::Passing::read_pointer, rows.keys, 0)),
      has_positions_(out.number("has_positions", 0, Type::i32)) {
  rebind(rows);
}

void KeyReader::rebind(const KeyRows& rows) {
  out_.rebind(keys_, rows.keys);
  out_.rebind(positions_, rows.positions.value_or(rows.keys));
  out_.set(has_positions_, rows.positions ? 1 : 0);
}

ir::Value KeyReader::position(ir::Value index, ir::Value row_start) const {
  const ir::Value found =
      out_.variable("position", out_.convert(index - row_start, positions_.type()));
  out_.when(has_positions_ > 0, [&] { out_.assign(found, out_.load(positions_, index)); });
  return out_.read(found);
}

std::vector<Step> steps_of(Plan& plan, const std::function<void()>& add) {
  const auto known = std::ssize(plan.steps);
  add();
  std::vector<Step> added(plan.steps.begin() + known, plan.steps.end());
  plan.steps.resize(known);
  return added;
}

void add_running_counts(Slot counts, Type type, std::int64_t rows, std::int64_t length,
                        const Target& target, Plan& plan) {
  using Form = Instruction::Form;
  Nest nest;
  nest.extents = {rows, length};
  nest.kept = 1;
  nest.reads = {{counts, type, {0, {length, 1}, {}}}};
  nest.outputs = {{nest.reads[0], 0}};
  nest.indices = {{0, {0, 0}, {}}};
  nest.program = {{Form::load, type},
                  {Form::side, type, 0},
                  {Form::side, type, 1},
                  {Form::apply, type, 0, Op::add, {1, 2}},
                  {Form::index, type}};
  nest.scan = {true, 3, 4};
  emit(nest, choose_schedule(nest, target), target, plan);
}

}  // namespace weft::detail
