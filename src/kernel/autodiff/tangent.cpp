// Gives each active array a shadow for its tangent, and copies the program with its tangents.
#include "kernel/autodiff/tangent.hpp"

#include "kernel/autodiff/tangent_writer.hpp"

namespace weft::detail::portable {

Tangent tangent_of(const Program& program, const std::set<ArrayId>& inputs,
                   const std::set<ArrayId>& all_live, const std::set<ArrayId>& outputs) {
  const Activity activity(program, inputs, outputs);
  Builder out(program);
  TangentCopier copier(out);
  TangentWriter& writer = copier.directions.emplace_back(copier, activity);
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
  copier.copy_all(program.body);
  return {std::move(out).finish(), std::move(operands)};
}

}  // namespace weft::detail::portable
