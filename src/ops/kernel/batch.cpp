// Batches a kernel: its range gets a new first axis, so that one launch runs all the replicas.
#include <algorithm>

#include "kernel/program_builder.hpp"
#include "ops/kernel/op.hpp"
#include "passes/batching/batch_step.hpp"

namespace weft::detail {
namespace {

/// Copies a replica's program, in which each access to a stacked array goes to that replica's
/// slice.
class ReplicaCopier final : public portable::Copier {
 public:
  ReplicaCopier(portable::Builder& builder, const portable::Grid& own, std::vector<bool> is_stacked)
      : Copier(builder), is_stacked_(std::move(is_stacked)) {
    const portable::Grid& all = out.grid();
    for (const auto positions :
         {&portable::Grid::index, &portable::Grid::group_index, &portable::Grid::local_index}) {
      for (std::size_t axis = 0; axis < (own.*positions).size(); ++axis)
        values[(own.*positions)[axis].get()] = (all.*positions)[axis + 1];
    }
  }

  /// With groups it is a group's index, so that it is known to be the same for all its items.
  Formula replica() const {
    return out.grid().has_groups() ? out.grid().group_index[0] : out.grid().index[0];
  }

  void copy(const portable::Statement& statement) override {
    const portable::ArrayId array = statement.access.array;
    if (!statement.has_access() || array >= is_stacked_.size() || !is_stacked_[array])
      return Copier::copy(statement);
    portable::Statement own = statement;
    own.access.indices.insert(own.access.indices.begin(), replica());
    Copier::copy(own);
  }

 private:
  std::vector<bool> is_stacked_;  ///< by operand
};

}  // namespace

// A kernel's draws keep the item's number within its replica, and each replica has its own key.
Formulas KernelOp::batch(const BatchStep& step) const {
  const portable::Program& one = program();
  const portable::Grid& grid = one.grid;
  check_shape(stacked_shape(step.count, grid.range), "vmap");
  portable::Program header = one;
  header.grid = {stacked_shape(step.count, grid.range),
                 grid.has_groups() ? stacked_shape(1, grid.group) : Shape{}, grid.subgroup_width};

  std::vector<bool> is_stacked = one.written();
  is_stacked.resize(step.operands.size());
  Formulas operands;
  std::set<portable::ArrayId> outputs;
  for (portable::ArrayId id = 0; id < is_stacked.size(); ++id) {
    if (is_stacked[id]) outputs.insert(id);
    is_stacked[id] = is_stacked[id] || step.is_batched[id];
    operands.push_back(is_stacked[id] ? step.batched(id) : step.operands[id]);
    header.arrays[id].shape = operands[id]->shape;
    header.arrays[id].replica_axes += is_stacked[id] ? 1 : 0;
  }

  portable::Builder out(header);
  ReplicaCopier copier(out, grid, is_stacked);
  Formula is_active = portable::truth(true);
  if (step.active) {
    const portable::ArrayId mask =
        out.add_array({portable::Array::Space::operand, Type::b8, {step.count}});
    operands.resize(mask);
    operands.push_back(step.active);
    is_active = out.load({mask, {copier.replica()}}, Type::b8);
  }
  out.when(is_active, [&] { copier.copy_all(one.body); });

  const Controlled made = launched(std::move(out).finish(), operands, outputs);
  Formulas results(made.results.begin(),
                   made.results.begin() + static_cast<std::ptrdiff_t>(updated));
  results.push_back(made.node);  // which counts only if this kernel is an effect
  return results;
}

}  // namespace weft::detail
