// The stencil primitive. It is made while planning, so it has no derivative and no export.
#include "stencil/op.hpp"

#include "graph/key_writer.hpp"
#include "support/integers.hpp"

namespace weft::detail::stencil {
namespace {

class StencilOp final : public OpDef {
 public:
  StencilOp(Choice choice, std::int64_t steps)
      : choice_(std::move(choice)), steps_(steps), hash_(choice_.program.hash()) {}

  const char* name() const override { return "stencil"; }

  void write_attributes(KeyWriter& key) const override {
    const Schedule& it = choice_.schedule;
    key.add_hash(hash_);
    key.add(steps_, it.steps, it.streams, it.specialises, it.resident_groups);
    for (int axis = 0; axis < grid_rank; ++axis)
      key.add(it.tile[axis], it.before[axis], it.after[axis], it.block[axis], it.room[axis]);
  }

  Inferred infer(std::span<const Formula> /*operands*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = choice_.program.written}; }

  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    const Program& program = choice_.program;
    const Schedule& schedule = choice_.schedule;
    emit(program, schedule, steps_, buffers, target, plan);
    const std::int64_t launches = divide_up(steps_, schedule.steps);
    const Traffic each = traffic_of(program, schedule.streams ? 1 : divide_up(steps_, launches));
    Note note{plan.steps.size(),
              {},
              launches * static_cast<std::int64_t>(each.read),
              launches * static_cast<std::int64_t>(each.written)};
    note.microseconds = choice_.microseconds * static_cast<double>(steps_);
    for (const Instruction& it : program.code) {
      if (const char* operation = operation_name(Node(it.action, it.type, {})))
        note.operations.push_back(operation);
    }
    plan.notes.push_back(std::move(note));
  }

 private:
  Choice choice_;
  std::int64_t steps_;
  Hash hash_;
};

}  // namespace

Formulas run_program(const Choice& choice, std::int64_t steps, Formulas operands) {
  const Formula node = make_multi_output(
      node::Primitive{std::make_shared<const StencilOp>(choice, steps)}, std::move(operands));
  Formulas results;
  for (std::size_t i = 0; i < choice.program.written; ++i)
    results.push_back(get_result(node, i, node->operands[i]->type, node->operands[i]->shape));
  return results;
}

}  // namespace weft::detail::stencil
