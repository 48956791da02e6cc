// Materialises shared values that are costly to recompute, and the nodes around in-place updates.
#include <algorithm>

#include "codegen/spelling.hpp"
#include "plan/grouping.hpp"
#include "plan/materialise.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;

/// A value is recomputed, unless it is evaluated at this many times its own number of elements.
constexpr double min_reuse = 1.5;
/// The instructions that recomputing an element may take before a store and a load are cheaper. A
/// single number is allowed more, as storing it takes a launch that does nothing else.
constexpr std::int64_t max_recomputed_instructions = 24;
constexpr std::int64_t max_recomputed_scalar_instructions = 60;

/// What one more launch and temporary cost a statement, in instructions. A GPU's figure is for each
/// group that it runs at once. These are estimates: lower ones would slow small statements down.
constexpr double host_launch_instructions = 3e4;
constexpr double group_launch_instructions = 2e5;
/// A statement's shared values may take this many bytes in all. Beyond that, together they may have
/// this fraction of the points of the kernels that read them. So its peak memory hardly grows.
constexpr std::int64_t max_shared_bytes = std::int64_t{32} << 20;
constexpr double max_shared_fraction = 0.125;

/// A row or a column that is taken from an array, and broadcast to this many times its size, is
/// stored if the kernel has enough points to repay a launch.
constexpr double min_taken_reuse = 16, min_taken_points = 1 << 20;

/// A wrapped or clamped index keeps a CPU's loop from being vectorised. So a value that is read
/// through one is stored there if it takes more instructions than this.
constexpr std::int64_t max_scalar_instructions = 16;

/// The cost of one element of a node, including every node that is fused into it.
struct Work {
  std::int64_t instructions = 0;
  std::int64_t loads = 0;
  bool checks_indices = false;
};

/// A node is evaluated once at each point of each context. A context is a kernel together with the
/// chain of rearrangements through which it reads the node.
struct Use {
  std::uint64_t context;
  std::int64_t points;
  bool reads_all = true;     ///< false if a rearrangement may skip some of the elements
  bool is_extended = false;  ///< read through a roll or a pad
};

class SharingAnalysis {
 public:
  SharingAnalysis(const Graph& graph, const Target& target, bool is_statement,
                  std::vector<bool>& materialised)
      : graph_(graph),
        target_(target),
        is_statement_(is_statement),
        materialised_(materialised),
        work_(graph.size()),
        uses_(graph.size()) {}

  void run() {
    const std::vector<bool> is_operation = scan_operations(graph_);
    for (Index index = 0; index < graph_.size(); ++index) weigh(index);
    std::vector<bool> chosen(graph_.size());
    for (Index index = graph_.size(); index-- > 0;) {
      if (!materialised_[index] && !is_operation[index] && is_worth_materialising(index) &&
          (!is_statement_ || reserve_memory(index)))
        materialised_[index] = chosen[index] = true;
      propagate_uses(index);
    }
    // Reconsider each choice, as a node may have become cheap now that its operands are in memory.
    for (Index index = 0; index < graph_.size(); ++index) {
      weigh(index);
      if (chosen[index]) materialised_[index] = is_worth_materialising(index);
    }
  }

 private:
  /// Costs saturate here, and a node keeps this many uses, so that deep graphs take linear time.
  static constexpr std::int64_t plenty = 1 << 20;
  static constexpr std::size_t max_uses = 16;

  void weigh(Index index) {
    const Node& node = graph_[index];
    Work total{.checks_indices = node.as<node::Check>() != nullptr};
    if (const auto* apply = node.as<node::Apply>())
      total.instructions = ir::cost_of(apply->op, node.operands.back()->type);
    else if (node.as<node::Reduce>() != nullptr) total.instructions = plenty;
    else if (node.as<node::Draw>() != nullptr || node.as<node::Search>() != nullptr)
      total.instructions = 100;
    else if (!node.operands.empty() && node.as<node::Reindex>() == nullptr) total.instructions = 1;
    for (const Index operand : graph_.operands(index)) {
      const bool is_loaded = materialised_[operand] || is_array_leaf(graph_[operand]);
      const Work more = is_loaded ? Work{0, 1} : work_[operand];
      total.instructions = std::min(total.instructions + more.instructions, plenty);
      total.checks_indices |= more.checks_indices;
      // A broadcast operand stays in the cache.
      if (2 * count_of(graph_[operand].shape) > count_of(node.shape) ||
          node.as<node::Concatenate>() != nullptr)
        total.loads = std::min(total.loads + more.loads, plenty);
    }
    work_[index] = total;
  }

  bool is_worth_materialising(Index index) const {
    const Node& node = graph_[index];
    if (node.operands.empty() || node.as<node::Reindex>() != nullptr ||
        node.as<node::Reshape>() != nullptr)
      return false;
    double points = 0;
    for (const Use& use : uses_[index]) points += static_cast<double>(use.points);
    const std::int64_t count = count_of(node.shape);
    const Work& work = work_[index];
    if (!target_.has_groups() && !is_statement_ && count > 1 &&
        points >= static_cast<double>(count) && work.instructions > max_scalar_instructions &&
        std::ranges::any_of(uses_[index], &Use::is_extended))
      return true;
    if (points < min_reuse * static_cast<double>(count)) return false;
    if (is_statement_) {
      if (!repays_launch(work, points - static_cast<double>(count))) return false;
      // Computing elements that the statement never reads could report a bad index in them.
      if (work.checks_indices && std::ranges::none_of(uses_[index], &Use::reads_all)) return false;
    }
    if (count == 1) return work.instructions > max_recomputed_scalar_instructions;
    if (!is_statement_ && node.as<node::Gather>() != nullptr &&
        points >= std::max(min_taken_points, min_taken_reuse * static_cast<double>(count)))
      return true;
    const auto repeats = std::ssize(uses_[index]) - 1;
    return (repeats > 0 && work.loads > 1) ||
           std::max<std::int64_t>(repeats, 1) * work.instructions > max_recomputed_instructions;
  }

  /// Whether saving this many evaluations is worth a launch and a temporary.
  bool repays_launch(const Work& work, double evaluations) const {
    const double launch = target_.has_groups() ? group_launch_instructions * target_.parallel_groups
                                               : host_launch_instructions;
    return evaluations * static_cast<double>(work.instructions) > launch;
  }

  /// Takes the node's buffer out of a statement's allowance, if that still has room.
  bool reserve_memory(Index index) {
    const std::int64_t count = count_of(graph_[index].shape), size = size_of(graph_[index].type);
    if (count <= bytes_left_ / size) {
      bytes_left_ -= count * size;
      return true;
    }
    const std::int64_t points = std::ranges::max(uses_[index], {}, &Use::points).points;
    const double fraction = static_cast<double>(count) / static_cast<double>(points);
    if (fraction > fraction_left_) return false;
    fraction_left_ -= fraction;
    return true;
  }

  void propagate_uses(Index index) {
    const Node& node = graph_[index];
    const std::vector<Use> own =
        materialised_[index] ? std::vector<Use>{{index, count_of(node.shape)}} : uses_[index];
    for (const Index operand : graph_.operands(index)) {
      std::vector<Use>& operand_uses = uses_[operand];
      for (Use use : own) {
        if (!is_aligned(node, graph_[operand])) {
          use.context = (use.context + 1) * 0x9E3779B97F4A7C15 + index;
          use.reads_all = use.reads_all && keeps_order(node);
          use.is_extended = use.is_extended || node.as<node::Extend>() != nullptr;
        }
        if (node.as<node::Reduce>() != nullptr || is_change(node))
          use.points = count_of(graph_[operand].shape);
        if (operand_uses.size() < max_uses &&
            std::ranges::count(operand_uses, use.context, &Use::context) == 0)
          operand_uses.push_back(use);
      }
    }
  }

  const Graph& graph_;
  const Target& target_;
  bool is_statement_;
  std::vector<bool>& materialised_;
  std::vector<Work> work_;
  std::vector<std::vector<Use>> uses_;
  std::int64_t bytes_left_ = max_shared_bytes;
  double fraction_left_ = max_shared_fraction;
};

}  // namespace

void materialise_around_updates(const Graph& graph, std::vector<bool>& materialised) {
  const auto materialise = [&](Index index) { materialised[index] = !is_array_leaf(graph[index]); };
  for (Index index = 0; index < graph.size(); ++index) {
    const Node& node = graph[index];
    const auto operands = graph.operands(index);
    if (is_multi_output(node) || is_change(node) || node.as<node::Undef>() != nullptr)
      materialise(index);
    if (is_multi_output(node)) std::ranges::for_each(operands, materialise);
    if (!is_change(node) || node.as<node::GetResult>() != nullptr) continue;
    materialise(operands[base_number(node)]);
  }
}

void materialise_shared(const Graph& graph, const Target& target, bool is_statement,
                        std::vector<bool>& materialised) {
  SharingAnalysis(graph, target, is_statement, materialised).run();
}

}  // namespace weft::detail
