// Follows each active statement with the same statement on tangents.
#include "kernel/autodiff/tangent_writer.hpp"

namespace weft::detail::portable {

void TangentWriter::follow(const Statement& it) {
  using Code = Statement::Code;
  Builder& out = primal_->out;
  const ArrayId array = it.access.array;
  if (it.code == Code::declare && activity_->is_active(array)) {
    const Array model = out.array(array);
    shadows.emplace(array, Shadow::declared(out, model.type, model.shape));
  }
  if (!activity_->is_active(it)) return;
  const Formulas& in = it.operands;
  if (it.code == Code::compute) {
    const Formula value = remade(it.value, primal_->image(it.value->operands));
    Signal total;
    for (std::size_t i = 0; i < value->operands.size(); ++i) {
      if (activity_->passes(it.value, i))
        total = sum_of(out, total, pushed(out, value, i, tangent(it.value->operands[i])));
    }
    if (total.value) total.value = out.place(total.value);
    tangents[it.value.get()] = total;
  } else if (it.code == Code::load && shadows.contains(array)) {
    tangents[it.value.get()] = shadows.at(array).read(primal_->image(it.access), it.value->type);
  } else if (it.code == Code::store) {
    shadows.at(array).write(primal_->image(it.access), in[0]->type, tangent(in[0]));
  } else if (it.code == Code::add) {
    shadows.at(array).add(primal_->image(it.access), tangent(in[0]), it.is_shared);
  } else if (it.code == Code::shuffle && tangent(in[0]).value) {
    tangents[it.value.get()] = decoded(out.shuffle(encoded(tangent(in[0])), primal_->image(in[1])));
  }
}

}  // namespace weft::detail::portable
