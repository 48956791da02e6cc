// Walks backward through a program, with the set of arrays that are read later.
#include "kernel/slices.hpp"

#include <algorithm>
#include <ranges>

namespace weft::detail::portable {
namespace {

class Slicer {
 public:
  Slicer(const Program& program, const SliceGoals& goals) : program_(program), goals_(goals) {}

  Slice run(std::span<const Statement> block) && {
    slice_.inputs = goals_.outputs;
    visit(block, slice_.inputs);
    return std::move(slice_);
  }

 private:
  using Code = Statement::Code;
  using Arrays = std::set<ArrayId>;

  void need(const Formulas& values) {
    for (const Formula& value : values) needed_.insert(value.get());
  }

  /// Returns whether anything in the block is kept or wanted.
  bool visit(std::span<const Statement> block, Arrays& live) {
    bool any = false;
    for (const Statement& statement : std::views::reverse(block)) {
      const std::optional<Formulas> wanted =
          goals_.values_at ? goals_.values_at(statement) : std::nullopt;
      if (wanted) need(*wanted);
      const bool is_kept = visit(statement, live);
      if (is_kept) {
        slice_.statements.insert(&statement);
        need(statement.inputs());
      }
      any = any || is_kept || wanted;
    }
    return any;
  }

  bool visit(const Statement& it, Arrays& live) {
    const ArrayId array = it.access.array;
    switch (it.code) {
      case Code::declare: live.erase(array); return touched_.contains(array);
      case Code::branch: {
        Arrays other = live;
        const bool first = visit(it.body, live), second = visit(it.otherwise, other);
        live.merge(other);
        return first || second;
      }
      case Code::loop: return visit_loop(it, live);
      case Code::print:
      case Code::fault: return goals_.keeps_reports;
      default: break;
    }
    const bool is_used = it.value && needed_.contains(it.value.get());
    if (!is_used && !(it.writes() && live.contains(array))) return false;
    if (!it.has_access() || goals_.replaced.contains(array)) return true;
    touched_.insert(array);
    if (it.reads()) live.insert(array);
    if (it.code == Code::store && program_.arrays[array].is_variable()) live.erase(array);
    return true;
  }

  bool visit_loop(const Statement& it, Arrays& live) {
    bool is_kept = slice_.keeps(it);
    for (std::size_t before = SIZE_MAX; before != live.size() + (is_kept ? 1 : 0);) {
      before = live.size() + (is_kept ? 1 : 0);
      if (is_kept) need(it.inputs());
      Arrays inner = live;
      is_kept = visit(it.body, inner) || is_kept;
      live.merge(inner);
    }
    return is_kept;
  }

  const Program& program_;
  const SliceGoals& goals_;
  Slice slice_;
  std::unordered_set<const Node*> needed_;
  Arrays touched_;
};

class DeadCodeRemover final : public SliceCopier {
 public:
  DeadCodeRemover(Builder& builder, const Program& program, const Slice& kept)
      : SliceCopier(builder, kept) {
    std::vector<bool> is_read(program.arrays.size()), is_written(is_read);
    program.for_each([&](const Statement& it) {
      if (!kept.keeps(it)) return;
      for (const Formula& input : it.inputs()) used_.insert(input.get());
      if (!it.has_access() || program.arrays[it.access.array].space == Array::Space::item) return;
      // Barriers order a write and another access. Atomic additions need no order among themselves.
      if (it.writes()) is_written[it.access.array] = true;
      if (!it.is_shared) is_read[it.access.array] = true;
      needs_barriers_ |= is_read[it.access.array] && is_written[it.access.array];
    });
  }

  void copy(const Statement& it) override {
    if (!slice->keeps(it) && !needs_barriers_) return;
    const bool is_plain_add = slice->keeps(it) && it.code == Statement::Code::atomic &&
                              it.atomic == Atomic::add && !used_.contains(it.value.get());
    if (is_plain_add) out.add(image(it.access), image(it.operands[0]), true);
    else SliceCopier::copy(it);
  }

 private:
  std::unordered_set<const Node*> used_;
  bool needs_barriers_ = false;
};

}  // namespace

Slice slice_of(const Program& program, std::span<const Statement> block, const SliceGoals& goals) {
  return Slicer(program, goals).run(block);
}

bool holds_barrier(const Statement& statement) {
  return any_within(statement,
                    [](const Statement& it) { return it.code == Statement::Code::barrier; });
}

// A block that holds a barrier is reached by the whole group, so one barrier can stand for it.
void SliceCopier::copy(const Statement& statement) {
  if (slice->keeps(statement)) Copier::copy(statement);
  else if (holds_barrier(statement)) out.barrier();
}

Program without_dead_code(const Program& program, std::set<ArrayId> outputs) {
  const Slice slice =
      slice_of(program, program.body, {.outputs = std::move(outputs), .keeps_reports = true});
  Builder out(program);
  DeadCodeRemover(out, program, slice).copy_all(program.body);
  return std::move(out).finish();
}

}  // namespace weft::detail::portable
