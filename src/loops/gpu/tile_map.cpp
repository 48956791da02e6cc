// Elementwise kernels for GPUs that take a box at a time, for the layouts that do not stream well.
#include <algorithm>
#include <bit>

#include "loops/gpu/local_tiles.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {
namespace {

bool has_odd_size(Type type) { return !std::has_single_bit(static_cast<unsigned>(size_of(type))); }

/// Neighbouring items then write neighbouring words.
Nest copy_of_words(Nest nest) {
  const int words = ir::parts_of(nest.write.type);
  nest.extents.push_back(words);
  ++nest.kept;
  for (Access* access : {&nest.write, nest.reads.data()}) {
    access->type = nest.program[0].type = ir::memory_type(access->type);
    access->offset.loops.push_back(1);
  }
  simplify(nest);
  return nest;
}

/// A stream finds each run from its number, which costs too much for single elements if they are
/// small, or their numbers have 64 bits.
bool streams_well(const Nest& nest) {
  const int inner = nest.rank() - 1;
  const int width = run_width(nest, nest.write, inner, inner == 0);
  const int size = std::max(size_of(nest.write.type), size_of(nest.main_read().type));
  return inner == 0 || width > 1 || (size >= 3 && nest.is_narrow());
}

/// The ends of other runs cost a read each, so long runs matter more.
bool writes_aligned_runs(const Nest& nest) {
  return alignment_of(nest.write, nest.rank() - 1) == vector_bytes;
}

}  // namespace

bool schedule_box_map(const Nest& nest, const Target& target, Plan& plan) {
  // In place, a second visit may read an index that another box has overwritten, and report it as
  // bad.
  if (!fills_device(nest, target) ||
      std::ranges::count(nest.program, Instruction::Form::check, &Instruction::form) > 0)
    return false;
  const Type type = nest.write.type;
  if (nest.program.size() == 1 && nest.reads.size() == 1 && nest.derived.empty() &&
      nest.outputs.empty() && has_odd_size(type) && align_of(type) >= 4) {
    Nest words = copy_of_words(nest);
    schedule_group_map(words, target, plan);
    return true;
  }
  Crossings crossings(nest, route_of(nest, nest.write, nest.rank()), target.group_local_bytes());
  if (crossings.empty() && streams_well(nest)) return false;
  // Tiles and wide indices take more work to set up, which more steps repay.
  const int bytes = crossings.empty() && nest.is_narrow() ? 16 : 64;
  const int most = !crossings.empty() && size_of(type) == 1 ? 32 : 16;
  const int steps =
      crossings.steps(std::min(steps_for(nest, bytes, most), std::max(128 / size_of(type), 1)));
  const Shape box = crossings.box(steps, writes_aligned_runs(nest) ? 1 : 2,
                                  [](const Shape& /*box*/) { return true; });

  NestWriter out(nest, (crossings.empty() ? "" : "tiled_") + map_name(nest), group_items, target);
  out.set_resident_groups(resident_boxes);
  const Boxes boxes(out, box, box_order(box, nest.extents, crossings.routes()));
  Corner corner(out);
  boxes.locate(out.group_number(nest.backward), corner);

  const Sweep writing(out, box, Front(box, crossings.routes()[0].loops, group_items));
  crossings.fill(out, box, corner, steps);
  writing.visit(corner, [&](const std::vector<Visit>& visits) {
    // All loads come before any store, which might alias them.
    std::vector<NestWriter::Values> values(visits.size());
    for (std::size_t i = 0; i < visits.size(); ++i)
      values[i] = out.evaluate_outputs({visits[i].point}, crossings.at(visits[i]));
    out.locate_outputs(visits[0].point);
    for (std::size_t i = 0; i < visits.size(); ++i)
      out.when(visits[i].counts, [&] { out.write_outputs({visits[i].point}, values[i]); });
  });
  out.add_launch(boxes.count());
  out.add_to(plan);
  return true;
}

}  // namespace weft::detail
