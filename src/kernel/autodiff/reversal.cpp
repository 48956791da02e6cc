// Visits each block from its last statement to its first, and passes cotangents to what each read.
#include "kernel/autodiff/reversal.hpp"

#include <algorithm>
#include <ranges>

#include "kernel/autodiff/replay.hpp"
#include "kernel/autodiff/subgroups.hpp"

namespace weft::detail::portable {
namespace {

class Reversal {
 public:
  Reversal(Builder& out, const Program& program, const Analysis& analysis, const Activity& activity,
           const std::map<ArrayId, ArrayShadow>& operands, std::int64_t memory)
      : out_(out),
        program_(program),
        analysis_(analysis),
        activity_(activity),
        shadows_(operands),
        plan_(plan_replay(program, analysis, activity, memory)),
        replay_(out, program, analysis, plan_,
                static_cast<double>(memory) / static_cast<double>(count_of(program.grid.items()))) {
    find_shared_values(program.body);
  }

  void run() {
    for (ArrayId id = 0; id < program_.arrays.size(); ++id) {
      const Array& array = program_.arrays[id];
      if (!activity_.is_active(id)) continue;
      if (!analysis_.is_owned(id)) shared_arrays_.insert(id);
      if (array.space != Array::Space::local) continue;
      shadows_.emplace(id, ArrayShadow{Shadow::local(out_, array.type, array.shape)});
      out_.barrier();
    }
    const Formula has_room = replay_.run_first();
    // After a log has overflowed, a loop that replays it might never end. Groups must stay
    // together.
    out_.when(program_.grid.has_groups() ? truth(true) : has_room, [&] { reverse(program_.body); });
  }

 private:
  using Code = Statement::Code;

  /// The sum of the cotangents of all of a loop's loads of one scalar.
  struct Hoisted {
    const Statement* load;
    Shadow total;
  };

  /// Finds the values that a block within their own uses. Their cotangents need variables.
  void find_shared_values(const Block& block) {
    std::unordered_set<const Node*> own;
    for (const Statement& it : block) {
      for (const Formula& input : it.inputs()) {
        if (activity_.is_active(it) && !own.contains(input.get()))
          shared_values_.insert(input.get());
      }
      own.insert(it.value.get());
      find_shared_values(it.body);
      find_shared_values(it.otherwise);
    }
  }

  /// Whether no scalar is loaded twice, or else none is written twice.
  bool is_once(ArrayId array, Code code) const {
    Analysis::Statements some = analysis_.accesses_of(array);
    std::erase_if(some, [&](const Statement* it) { return it->reads() != (code == Code::load); });
    return analysis_.touch_once(some);
  }

  void give(const Formula& value, const Signal& cotangent) {
    if (!activity_.is_active(value)) return;
    const auto variable = variables_.find(value.get());
    if (variable != variables_.end()) return variable->second.add({}, cotangent, false);
    Signal& total = cotangents_[value.get()];
    total = sum_of(out_, total, cotangent);
  }

  /// The whole cotangent of a value, once all its uses are reversed.
  Signal take(const Formula& value) {
    if (const auto variable = variables_.extract(value.get()))
      return variable.mapped().read({}, value->type);
    const auto found = cotangents_.extract(value.get());
    return found ? found.mapped() : Signal{};
  }

  void reverse(const Block& block) {
    for (const Statement& it : block) {
      const ArrayId id = it.access.array;
      if (it.code == Code::declare && activity_.is_active(id)) {
        const Array& array = program_.arrays[id];
        shadows_.insert_or_assign(id, ArrayShadow{Shadow::declared(out_, array.type, array.shape),
                                                  !array.is_variable() && is_once(id, Code::store),
                                                  !array.is_variable() && is_once(id, Code::load) &&
                                                      is_once(id, Code::store)});
      }
      if (activity_.is_active(it.value) && shared_values_.contains(it.value.get()))
        variables_.emplace(it.value.get(), Shadow::declared(out_, it.value->type, {}));
    }
    for (const Statement& it : std::views::reverse(block)) {
      if (activity_.is_active(it)) reverse(it);
      else if (holds_barrier(it)) out_.barrier();
    }
  }

  void reverse(const Statement& it) {
    const Formulas& in = it.operands;
    switch (it.code) {
      case Code::compute: return reverse_computation(it.value);
      case Code::load: return reverse_load(it);
      case Code::store:
      case Code::add: return reverse_write(it);
      case Code::loop: return reverse_loop(it);
      case Code::shuffle: {
        const Signal cotangent = take(it.value);
        if (cotangent.value)
          give(in[0], decoded(unshuffled(replay_, analysis_, in[1], encoded(cotangent))));
        return;
      }
      default: break;
    }
    const auto side = [&](const Block& block) {
      return [&] {
        replay_.revisit(block);
        reverse(block);
      };
    };
    out_.when(replay_.image(in[0]), side(it.body), side(it.otherwise));
  }

  void reverse_computation(const Formula& value) {
    const Signal cotangent = take(value);
    const Formula primal = remade(value, replay_.image(value->operands));
    for (std::size_t i = 0; i < value->operands.size(); ++i) {
      if (activity_.passes(value, i)) give(value->operands[i], pulled(out_, primal, i, cotangent));
    }
  }

  void reverse_write(const Statement& it) {
    const auto& [shadow, is_stored_once, is_loaded_once] = shadows_.at(it.access.array);
    const Access at = replay_.image(it.access);
    const Formula& value = it.operands[0];
    if (it.code == Code::store && !is_stored_once)
      give(value, shadow.take(at, value->type, shared_arrays_.contains(it.access.array)));
    else give(value, shadow.read(at, value->type));
  }

  static bool is_same_load(const Statement& a, const Statement& b) {
    return a.access.array == b.access.array && a.access.offset == b.access.offset &&
           a.access.indices == b.access.indices;
  }

  const Hoisted* hoisted_for(const Statement& load) const {
    const auto found = std::ranges::find_if(
        hoisted_, [&](const Hoisted& it) { return is_same_load(*it.load, load); });
    return found != hoisted_.end() ? &*found : nullptr;
  }

  void reverse_load(const Statement& it) {
    const Signal cotangent = take(it.value);
    if (const Hoisted* hoisted = hoisted_for(it)) return hoisted->total.add({}, cotangent, false);
    const ArrayId array = it.access.array;
    const auto& [shadow, is_stored_once, is_loaded_once] = shadows_.at(array);
    const Access at = replay_.image(it.access);
    if (is_loaded_once) return shadow.write(at, it.value->type, cotangent);
    const bool is_broadcast = program_.arrays[array].space == Array::Space::local &&
                              analysis_.is_uniform(it) && has_uniform_indices(it);
    if (!cotangent.value || !is_broadcast || staggered_loops_ > 0)
      return shadow.add(at, cotangent, shared_arrays_.contains(array));
    // All the items would contend for this element, so each subgroup makes one addition.
    Signal total = decoded(subgroup_sum(out_, encoded(cotangent)));
    total.is_live = total.is_live & is_equal(lane_of(program_.grid), 0);
    shadow.add(at, total, true);
  }

  bool has_uniform_indices(const Statement& load) const {
    return std::ranges::all_of(load.access.indices,
                               [&](const Formula& index) { return analysis_.is_uniform(index); });
  }

  bool is_invariant(const Statement& load, const Statement& loop) const {
    return std::ranges::all_of(load.access.indices, [&](const Formula& index) {
      return analysis_.is_invariant(index, loop);
    });
  }

  /// Whether all items would add to the same element in each iteration, and may go in any order.
  bool should_stagger(const Statement& loop) const {
    const LoopPlan& plan = plan_.loops.at(&loop);
    if (plan.order != LoopPlan::Order::any || !plan.carried.empty() || loop.operands[1] ||
        holds_collective(loop))
      return false;
    return any_within(loop, [&](const Statement& it) {
      return it.code == Code::load && activity_.is_active(it) &&
             shared_arrays_.contains(it.access.array) && has_uniform_indices(it) &&
             !is_invariant(it, loop);
    });
  }

  void reverse_loop(const Statement& loop) {
    // A scalar that every iteration loads gets one addition, after the loop.
    const std::size_t outer = hoisted_.size();
    for_each_in(loop.body, [&](const Statement& it) {
      if (it.code == Code::load && activity_.is_active(it) &&
          !analysis_.is_written(it.access.array) &&
          program_.arrays[it.access.array].space == Array::Space::operand &&
          is_invariant(it, loop) && hoisted_for(it) == nullptr &&
          !shadows_.at(it.access.array).is_loaded_once)
        hoisted_.push_back({&it, Shadow::declared(out_, it.value->type, {})});
    });
    const int is_staggered = should_stagger(loop) ? 1 : 0;
    staggered_loops_ += is_staggered;
    replay_.revisit(loop, is_staggered != 0, [&] { reverse(loop.body); });
    staggered_loops_ -= is_staggered;
    for (; hoisted_.size() > outer; hoisted_.pop_back()) {
      const auto& [load, total] = hoisted_.back();
      const ArrayId array = load->access.array;
      shadows_.at(array).shadow.add(replay_.image(load->access), total.read({}, load->value->type),
                                    shared_arrays_.contains(array));
    }
  }

  Builder& out_;
  const Program& program_;
  const Analysis& analysis_;
  const Activity& activity_;
  std::map<ArrayId, ArrayShadow> shadows_;
  const ReplayPlan plan_;
  Replay replay_;
  std::set<ArrayId> shared_arrays_;  ///< several items may access one of their elements
  std::unordered_set<const Node*> shared_values_;
  ByNode<Shadow> variables_;   ///< for the shared values
  ByNode<Signal> cotangents_;  ///< of the others
  std::vector<Hoisted> hoisted_;
  int staggered_loops_ = 0;
};

}  // namespace

void emit_reversal(Builder& out, const Program& program, const Analysis& analysis,
                   const Activity& activity, const std::map<ArrayId, ArrayShadow>& operands,
                   std::int64_t memory) {
  Reversal(out, program, analysis, activity, operands, memory).run();
}

}  // namespace weft::detail::portable
