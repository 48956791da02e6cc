// Finds accumulations, shares loads, and keeps an item's own elements in variables.
#include "kernel/autodiff/preparation.hpp"

#include <algorithm>

#include "graph/term.hpp"
#include "kernel/analysis.hpp"
#include "kernel/slices.hpp"
#include "passes/autodiff/smooth_squares.hpp"
#include "support/text.hpp"

namespace weft::detail::portable {
namespace {

ByNode<int> use_counts(const Program& program) {
  ByNode<int> counts;
  program.for_each([&](const Statement& it) {
    for (const Formula& input : it.inputs()) ++counts[input.get()];
  });
  return counts;
}

class Preparer final : public Copier {
 public:
  Preparer(Builder& builder, const Program& program)
      : Copier(builder),
        is_exact_(program.is_exact),
        is_written_(program.written()),
        uses_(use_counts(program)) {
    find_accumulations(program.body);
  }

  void copy(const Statement& it) override {
    using Code = Statement::Code;
    if (const auto found = old_values_.find(&it); found != old_values_.end())
      return out.add(image(it.access), sum_without(it.operands[0], found->second).value(), false);
    if (it.code == Code::atomic && it.atomic == Atomic::exchange && !uses_.contains(it.value.get()))
      return out.store(image(it.access), image(it.operands[0]));
    if (it.code == Code::load && !is_written_[it.access.array]) return share_load(it);
    Copier::copy(it);
    if (it.code == Code::compute && !is_annotated_)
      values[it.value.get()] = out.place(with_smooth_square(image(it.value)));
  }

  /// A derivative's squares have their smooth forms already.
  void keep_squares() { is_annotated_ = true; }

 private:
  void find_accumulations(const Block& block) {
    // By array and offset, and then by indices: the loads whose scalars cannot have changed since.
    std::map<std::pair<ArrayId, int>, std::map<Formulas, Formulas>> loads;
    for (const Statement& it : block) {
      find_accumulations(it.body);
      find_accumulations(it.otherwise);
      const Access& at = it.access;
      if (it.code == Statement::Code::load && kind_of(it.value->type) == Kind::floating)
        loads[{at.array, at.offset}][at.indices].push_back(it.value);
      if (it.code == Statement::Code::store) {
        for (const Formula& old : loads[{at.array, at.offset}][at.indices]) {
          if (old != it.operands[0] && is_term_of(it.operands[0], old)) old_values_[&it] = old;
        }
      }
      any_within(it, [&](const Statement& inner) {
        if (inner.code == Statement::Code::barrier) loads.clear();
        if (inner.writes()) loads.erase({inner.access.array, inner.access.offset});
        return false;
      });
    }
  }

  /// The operands that a value adds up as they are.
  static std::vector<std::size_t> terms_of(const Formula& value) {
    if (is_apply(value, Op::add)) return {0, 1};
    if (is_apply(value, Op::subtract)) return {0};
    return is_apply(value, Op::fma) ? std::vector<std::size_t>{2} : std::vector<std::size_t>{};
  }

  /// Whether `old` is a term of the sum, and is used for nothing else. Taking it out of an
  /// inner sum changes the rounding, which an exact kernel forbids.
  bool is_term_of(const Formula& sum, const Formula& old) const {
    if (uses_.at(sum.get()) > 1 || (is_exact_ && is_apply(sum, Op::fma))) return false;
    return sum == old || std::ranges::any_of(terms_of(sum), [&](std::size_t i) {
             return (!is_exact_ || sum->operands[i] == old) && is_term_of(sum->operands[i], old);
           });
  }

  /// The image of the sum's other terms, or none if it has no others.
  std::optional<Formula> sum_without(const Formula& sum, const Formula& old) const {
    if (sum == old) return std::nullopt;
    Formulas in = image(sum->operands);
    std::size_t i = terms_of(sum).back();
    if (!is_term_of(sum->operands[i], old)) i = 0;
    if (const std::optional<Formula> rest = sum_without(sum->operands[i], old)) {
      in[i] = *rest;
      return remade(sum, in);
    }
    if (is_apply(sum, Op::fma)) return (in[0] * Term(in[1])).formula;
    return is_apply(sum, Op::add) ? in[1 - i] : (-Term(in[1])).formula;
  }

  /// The derivative then makes one addition to the element, instead of one for each load.
  void share_load(const Statement& it) {
    const Access access = image(it.access);
    Formula& earlier = loads_[{access.array, access.offset, access.indices}];
    if (earlier && out.is_visible(earlier)) values[it.value.get()] = earlier;
    else Copier::copy(it);
    earlier = image(it.value);
  }

  bool is_exact_;
  std::vector<bool> is_written_;
  ByNode<int> uses_;
  std::unordered_map<const Statement*, Formula> old_values_;  ///< by the store that adds to it
  std::map<std::tuple<ArrayId, int, Formulas>, Formula> loads_;
  bool is_annotated_ = false;
};

class Promoter final : public Copier {
 public:
  using Copier::Copier;

  void copy(const Statement& it) override {
    const auto found = variables.find({it.access.array, it.access.offset});
    if (!it.has_access() || found == variables.end()) return Copier::copy(it);
    Statement local = it;
    local.access = {found->second};
    local.is_shared = false;
    Copier::copy(local);
  }

  /// By array and offset.
  std::map<std::pair<ArrayId, int>, ArrayId> variables;
};

}  // namespace

Program prepared(const Program& program, const std::set<ArrayId>& outputs) {
  Program lean = without_prints(program);
  // The second round sees the values that the first has shared.
  for (int round = 0; round < 2; ++round) {
    lean = without_dead_code(lean, outputs);
    Builder out(lean);
    Preparer preparer(out, lean);
    if (round > 0 || program.is_derived) preparer.keep_squares();
    preparer.copy_all(lean.body);
    lean = std::move(out).finish();
  }
  lean = without_dead_code(lean, outputs);
  const ByNode<int> uses = use_counts(lean);
  lean.for_each([&](const Statement& it) {
    if (it.code != Statement::Code::atomic || !uses.contains(it.value.get())) return;
    throw TraceError(text(
        "grad: {} has no derivative, as its results use the old value that an atomic returns, "
        "which depends on the order of the items. Let one kernel store only indices, and gather "
        "by them in another.",
        program.label));
  });
  return lean;
}

Promoted with_own_elements_promoted(const Program& program) {
  const Analysis analysis(program);
  const Grid& grid = program.grid;
  Builder out(program);
  Promoter promoter(out);
  std::map<ArrayId, std::optional<ArrayId>> operands;
  const auto is_atomic = [](const Statement* it) { return it->code == Statement::Code::atomic; };
  for (ArrayId id = 0; id < program.arrays.size(); ++id) {
    const Array& array = program.arrays[id];
    const Analysis::Statements& accesses = analysis.accesses_of(id);
    if (accesses.empty() || !analysis.is_elementwise(id) ||
        std::ranges::any_of(accesses, is_atomic))
      continue;
    operands[id] = analysis.is_written(id) ? std::optional(out.add_array(array)) : std::nullopt;
    for (const auto& [offset, type] : scalars_of(array.type))
      promoter.variables[{id, offset}] = out.variable(scalar(false, type, "grad"));
  }
  out.when(grid.is_in_range(), [&] {
    for (const auto& [place, variable] : promoter.variables)
      out.assign(variable,
                 out.load({place.first, grid.index, place.second}, out.array(variable).type));
  });
  promoter.copy_all(program.body);
  out.when(grid.is_in_range(), [&] {
    for (const auto& [place, variable] : promoter.variables) {
      if (const std::optional<ArrayId> result = operands[place.first])
        out.store({*result, grid.index, place.second}, out.read(variable));
    }
  });
  return {std::move(out).finish(), std::move(operands)};
}

}  // namespace weft::detail::portable
