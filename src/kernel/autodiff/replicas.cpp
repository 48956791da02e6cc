// Counts a program's atomic additions, and redirects them to stand-ins.
#include "kernel/autodiff/replicas.hpp"

#include "kernel/autodiff/shadows.hpp"

namespace weft::detail::portable {

double additions_to(const Program& program, const Analysis& analysis, ArrayId id) {
  constexpr double assumed_iterations = 32;  // of a loop whose bounds come from the data
  const Array& array = program.arrays[id];
  if (array.space != Array::Space::operand || array.type != shadow_type(array.type) ||
      array.shape.rank() == max_rank || count_of(array.shape) == 0)
    return 0;
  double count = 0;
  for (const Statement* it : analysis.accesses_of(id)) {
    if (!it->is_shared || !can_vary(it->operands[0]->type)) return 0;
    auto runs = static_cast<double>(count_of(program.grid.items()));
    for (const Statement* loop : analysis.loops_around(*it)) {
      const Analysis::Iterations iterations = analysis.iterations_of(*loop);
      runs *= iterations.is_certain && iterations.most < 1e9 ? iterations.most : assumed_iterations;
    }
    count += runs;
  }
  return count;
}

Formula plus_replicas(const Formula& array, const Formula& replicas, int axis) {
  const auto along = [&](Reduction how, const Formula& terms) {
    return reshape(reduce(how, terms, Axes{axis}, 0), array->shape);
  };
  return each_real({array, replicas}, [&](const Formulas& both) -> Formula {
    return choose(along(Reduction::max, decoded(both[1]).is_live),
                  both[0] + Term(along(Reduction::sum, both[1])), both[0]);
  });
}

void StandInCopier::copy(const Statement& it) {
  const auto found = stand_ins_.find(it.access.array);
  if (!it.has_access() || found == stand_ins_.end()) return Copier::copy(it);
  found->second.add(out, image(it.access), image(it.operands[0]));
}

}  // namespace weft::detail::portable
