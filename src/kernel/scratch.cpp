// Packs the arrays that do not fit into one operand for each space and type.
#include "kernel/scratch.hpp"

#include <algorithm>

#include "core/target.hpp"
#include "graph/graph.hpp"
#include "graph/term.hpp"
#include "kernel/program_builder.hpp"
#include "support/integers.hpp"

namespace weft::detail::portable {
namespace {

/// A GPU reserves this for every item that it could run at once, however few are launched.
constexpr std::int64_t max_own_bytes = 8 << 10;
/// A loop that votes on faults needs a word of local memory.
constexpr std::int64_t reserved_local_bytes = 16;

struct Part {
  ArrayId operand;
  std::int64_t start;
};

class ScratchMover final : public Copier {
 public:
  ScratchMover(Builder& builder, const std::map<ArrayId, Part>& parts)
      : Copier(builder), parts_(parts) {}

  void copy(const Statement& it) override {
    const bool declares = it.code == Statement::Code::declare;
    const ArrayId id = it.access.array;
    if ((!it.has_access() && !declares) || !parts_.contains(id)) return Copier::copy(it);
    const Shape shape = out.array(id).shape;
    if (declares) {
      if (it.operands.empty()) return;
      return out.loop(integer(count_of(shape)), [&](const Formula& position) {
        out.store(place_of(id, position, nullptr), it.operands[0]);
      });
    }
    const Formulas indices = image(it.access.indices);
    Statement moved = it;
    moved.access = place_of(id, raveled(indices, shape),
                            it.access.is_checked ? is_inside(indices, shape) : nullptr);
    Copier::copy(moved);
  }

 private:
  /// Neighbouring items have neighbouring elements.
  Access place_of(ArrayId id, const Formula& position, const Formula& is_valid) const {
    const auto& [operand, start] = parts_.at(id);
    Formula index = position + Term(start);
    if (is_valid) index = choose(is_valid, index, -1);
    const Grid& grid = out.grid();
    const bool is_local = out.array(id).space == Array::Space::local;
    return {
        operand,
        is_local ? Formulas{grid.flat_group_index(), index} : Formulas{index, grid.flat_index()}, 0,
        is_valid != nullptr};
  }

  const std::map<ArrayId, Part>& parts_;
};

std::vector<ArrayId> arrays_beyond(const Program& program, Array::Space space, std::int64_t limit) {
  const auto bytes_of = [&](ArrayId id) {
    const Array& array = program.arrays[id];
    return round_up(count_of(array.shape) * size_of(array.type), vector_bytes);
  };
  std::vector<bool> is_used(program.arrays.size());
  program.for_each([&](const Statement& it) {
    if (it.has_access()) is_used[it.access.array] = true;
  });
  std::vector<ArrayId> found;
  for (ArrayId id = 0; id < is_used.size(); ++id) {
    if (is_used[id] && program.arrays[id].space == space && !program.arrays[id].is_variable())
      found.push_back(id);
  }
  std::ranges::stable_sort(found, {}, bytes_of);
  std::erase_if(found, [&](ArrayId id) { return (limit -= bytes_of(id)) >= 0; });
  return found;
}

}  // namespace

Program with_scratch_operands(const Program& program) {
  Program header = program;
  std::map<ArrayId, Part> parts;
  const std::int64_t items = count_of(program.grid.items());
  for (const Array::Space space : {Array::Space::item, Array::Space::local}) {
    const bool is_local = space == Array::Space::local;
    const std::int64_t limit = is_local ? max_local_bytes - reserved_local_bytes : max_own_bytes;
    std::map<Type, ArrayId> operands;
    for (const ArrayId id : arrays_beyond(program, space, limit)) {
      const Array& array = program.arrays[id];
      if (operands.emplace(array.type, header.arrays.size()).second) {
        header.arrays.push_back(
            {Array::Space::operand, array.type,
             is_local ? Shape{items / count_of(program.grid.group), 0} : Shape{0, items}});
      }
      std::int64_t& size = header.arrays[operands[array.type]].shape[is_local ? 1 : 0];
      parts[id] = {operands[array.type], size};
      size += count_of(array.shape);
    }
  }
  if (parts.empty()) return header;
  Builder out(header);
  ScratchMover(out, parts).copy_all(program.body);
  return std::move(out).finish();
}

}  // namespace weft::detail::portable
