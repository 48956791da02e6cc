// A graph to a plan. The passes, in order: choose what to store (fusion), turn each stored node
// into a loop nest (lowering), order and merge its loops (nest), and write its kernel (schedules).
#include "schedule/plan.hpp"

#include <algorithm>

#include "base/layout.hpp"
#include "base/text.hpp"
#include "schedule/fourier.hpp"
#include "schedule/fusion.hpp"
#include "schedule/lowering.hpp"
#include "schedule/schedules.hpp"

namespace weft::detail {
namespace {

constexpr FusionSize largest_kernel{1000, 64, 100};

class Planner {
 public:
  Planner(const Graph& graph, const Target& target)
      : graph_(graph), target_(target), homes_(graph.size()) {}

  Plan run(const Tensor& result, const FusionSize& limit) {
    const std::vector<bool> stored = choose_stored(graph_, limit);
    plan_.in_place.assign(graph_.inputs().size(), true);
    for (Graph::Index index = 0; index < graph_.size(); ++index) {
      const Node& node = graph_[index];
      if (const auto* input = node.as<node::Input>()) {
        homes_[index] = {{Slot::Role::input, graph_.slot(index)},
                         input->tensor.layout,
                         misalignment(input->tensor)};
      }
      if (index == graph_.root()) {
        compute(index, {{Slot::Role::result}, result.layout, misalignment(result)});
      } else if (stored[index]) {
        const Home home = temporary_for(index);
        compute(index, home);
        homes_[index] = home;
      }
    }
    mark_lifetimes();
    return std::move(plan_);
  }

 private:
  Home temporary_for(Graph::Index index) {
    const Layout layout = dense_layout(graph_[index].type, graph_[index].shape);
    return {plan_.add_temporary(byte_count(layout)), layout};
  }

  bool has_one_user(Graph::Index index) const {
    std::int64_t users = 0;
    for (Graph::Index user = index + 1; user < graph_.size(); ++user) {
      if (!graph_[user].operands.empty()) users += std::ranges::count(graph_.operands(user), index);
    }
    return users == 1;
  }

  /// Goes through dense copies at the ends that do not suit it.
  template <class Action>
  void transform(const Action& fourier, bool overwrites, Graph::Index index, const Home& home) {
    const Graph::Index operand = graph_.operands(index)[0];
    Home source = homes_[operand].value();
    const bool is_spare = source.slot.role == Slot::Role::temporary && has_one_user(operand);
    const Home dense{home.slot, dense_layout(home.layout.type, home.layout.shape)};
    if ((overwrites && !is_spare) || !suits(fourier, source, dense)) {
      source = temporary_for(operand);
      schedule(lower(graph_, homes_, operand, source));
    }
    if (suits(fourier, source, home))
      return schedule_fourier(fourier, source, home, target_, plan_);
    homes_[index] = temporary_for(index);
    schedule_fourier(fourier, source, *homes_[index], target_, plan_);
    schedule(lower(graph_, homes_, index, home));
  }

  void compute(Graph::Index index, const Home& home) {
    if (const auto* own = graph_[index].as<node::Fourier>())
      return transform(*own, false, index, home);
    if (const auto* call = graph_[index].as<node::LibraryFourier>())
      return transform(*call, call->overwrites_source, index, home);
    if (const auto* sort = graph_[index].as<node::Sort>()) {
      const Home& keys = homes_[graph_.operands(index)[0]].value();
      if (keys.slot.role == Slot::Role::input) plan_.in_place[keys.slot.index] = false;
      return schedule_sort(*sort, keys, home, target_, plan_);
    }
    if (!is_assembled(graph_[index])) return schedule(lower(graph_, homes_, index, home));
    const int axis = graph_[index].as<node::Concatenate>()->axis;
    Home piece = home;
    for (const Graph::Index part : graph_.operands(index)) {
      piece.layout.shape = graph_[part].shape;
      schedule(lower(graph_, homes_, part, piece));
      piece.offset += piece.layout.shape[axis] * piece.layout.strides[axis];
    }
  }

  void schedule(Nest nest) {
    for (const Access& read : nest.reads) {
      if (nest.write.slot.role != Slot::Role::result || read.slot.role != Slot::Role::input)
        continue;
      if (nest.reduction || nest.scan || read.offset != nest.write.offset)
        plan_.in_place[read.slot.index] = false;
    }
    simplify(nest);
    if (nest.scan) {
      schedule_scan(nest, target_, plan_);
    } else if (nest.scatter) {
      (target_.has_groups() ? schedule_group_scatter : schedule_host_scatter)(nest, target_, plan_);
    } else if (nest.reduction) {
      (target_.has_groups() ? schedule_group_reduction : schedule_host_reduction)(nest, target_,
                                                                                  plan_);
    } else {
      (target_.has_groups() ? schedule_group_map : schedule_host_map)(nest, target_, plan_);
    }
  }

  void mark_lifetimes() {
    for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
      for (const Binding& binding : plan_.steps[step].bindings) {
        if (binding.slot.role == Slot::Role::temporary)
          plan_.temporaries[binding.slot.index].last_step = step;
      }
    }
  }

  const Graph& graph_;
  const Target& target_;
  std::vector<std::optional<Home>> homes_;
  Plan plan_;
};

}  // namespace

bool fuses_whole(const Graph& graph) {
  const std::vector<bool> stored = choose_stored(graph, largest_kernel);
  return std::find(stored.begin(), stored.end(), true) == stored.end();
}

Plan make_plan(const Graph& graph, const Tensor& result, const Target& target) {
  // How many bytes of strides a kernel takes is known only once its loops are merged.
  for (FusionSize limit = largest_kernel; limit.operations > 0;) {
    Plan plan = Planner(graph, target).run(result, limit);
    const auto fits = [](const Step& step) { return step.arguments.size() <= most_argument_bytes; };
    if (std::ranges::all_of(plan.steps, fits)) return plan;
    limit = {limit.operations / 2, limit.arrays / 2, limit.scalars / 2};
  }
  throw Unsupported(
      text("an operation on the shape {} has more strides or scalars than a kernel can take.",
           to_string(result.layout.shape)));
}

}  // namespace weft::detail
