// Follows each active statement with the same statement on tangents.
#include "kernel/autodiff/tangent.hpp"

#include "kernel/autodiff/activity.hpp"
#include "kernel/autodiff/shadows.hpp"

namespace weft::detail::portable {
namespace {

class TangentWriter final : public Copier {
 public:
  TangentWriter(Builder& builder, const Activity& activity)
      : Copier(builder), activity_(activity) {}

  void copy(const Statement& it) override {
    using Code = Statement::Code;
    Copier::copy(it);
    const ArrayId array = it.access.array;
    if (it.code == Code::declare && activity_.is_active(array)) {
      const Array model = out.array(array);
      shadows.emplace(array, Shadow::declared(out, model.type, model.shape));
    }
    if (!activity_.is_active(it)) return;
    if (it.code == Code::compute) {
      const Formula value = remade(it.value, image(it.value->operands));
      Signal total;
      for (std::size_t i = 0; i < value->operands.size(); ++i) {
        if (activity_.passes(it.value, i))
          total = sum_of(out, total, pushed(out, value, i, tangent(it.value->operands[i])));
      }
      if (total.value) total.value = out.place(total.value);
      tangents_[it.value.get()] = total;
    } else if (it.code == Code::load) {
      tangents_[it.value.get()] = shadows.at(array).read(image(it.access), it.value->type);
    } else if (it.code == Code::store) {
      shadows.at(array).write(image(it.access), it.operands[0]->type, tangent(it.operands[0]));
    } else if (it.code == Code::add) {
      shadows.at(array).add(image(it.access), tangent(it.operands[0]), it.is_shared);
    } else if (it.code == Code::shuffle && tangent(it.operands[0]).value) {
      tangents_[it.value.get()] =
          decoded(out.shuffle(encoded(tangent(it.operands[0])), image(it.operands[1])));
    }
  }

  std::map<ArrayId, Shadow> shadows;

 private:
  Signal tangent(const Formula& value) { return tangents_[value.get()]; }

  const Activity& activity_;
  ByNode<Signal> tangents_;
};

}  // namespace

Tangent tangent_of(const Program& program, const std::set<ArrayId>& inputs,
                   const std::set<ArrayId>& all_live, const std::set<ArrayId>& outputs) {
  const Activity activity(program, inputs, outputs);
  Builder out(program);
  TangentWriter writer(out, activity);
  std::map<ArrayId, ArrayId> operands;
  for (ArrayId id = 0; id < program.arrays.size(); ++id) {
    const Array& array = program.arrays[id];
    if (!activity.is_active(id) || array.space == Array::Space::item) continue;
    if (array.space == Array::Space::local) {
      writer.shadows.emplace(id, Shadow::local(out, array.type, array.shape));
      out.barrier();
      continue;
    }
    const Shadow shadow = Shadow::operand(out, array, array.shape, !all_live.contains(id));
    writer.shadows.emplace(id, shadow);
    operands[id] = shadow.array();
  }
  writer.copy_all(program.body);
  return {std::move(out).finish(), std::move(operands)};
}

}  // namespace weft::detail::portable
