// The interface of a primitive operation, such as a sort or an FFT. The passes, the planner and the
// exporter know such an operation only through it, so all its rules stand in its folder of ops/.
#pragma once

#include <span>

#include "graph/function.hpp"

namespace weft::detail {

class KeyWriter;
class Neighbours;
enum class Hazard : std::uint8_t;
struct BackwardStep;
struct BatchStep;
struct BufferRef;
struct Cotangent;
struct Plan;
struct Target;
namespace hlo {
struct Parts;
}

/// A node of a function, and another with the same value that takes its place.
struct Substitution {
  Formula node;
  Formula image;
};

/// An operation needs a name, a shape rule, and either a decomposition or a schedule. Each other
/// rule falls back on the decomposition. Derive from `OpDefWith` in ops/op.hpp.
class OpDef {
 public:
  virtual ~OpDef() = default;

  /// The name that users know it by, for errors and `explain`.
  virtual const char* name() const = 0;
  /// What `explain` lists for it, which includes the operations of its side formulas.
  virtual std::vector<const char*> operations() const { return {name()}; }
  virtual void write_attributes(KeyWriter& key) const = 0;

  struct Inferred {
    Type type;
    Shape shape;
  };
  /// The shape rule. The public function has checked the operands by now. A multi-output
  /// operation gives an empty array, as its results have the shapes of the operands it updates.
  virtual Inferred infer(std::span<const Formula> operands) const = 0;

  /// The same result in terms of other nodes, on any device; null if there is no such form. A
  /// multi-output operation gives a Tuple. It may add a Check only if no device selects it, because
  /// a statement reserves its error word before it is planned.
  virtual Formula decompose(const Formula& /*node*/) const { return nullptr; }

  /// The cotangent of each operand, from that of each result. The default gives none, and the
  /// decomposition is then differentiated.
  virtual std::vector<Cotangent> vjp(const BackwardStep& step,
                                     const std::vector<Cotangent>& results) const;
  /// Whether its derivatives can be NaN or infinite. The default assumes that they can.
  virtual Hazard hazard() const;
  /// Whether the result is linear in the operands that `depends` marks, taken together.
  virtual bool is_linear(const Formula& node, const std::vector<bool>& depends) const;

  /// Each result for a whole batch of replicas, stacked along a new first axis. The default gives
  /// none, and the decomposition is then batched. See passes/batching/batch_step.hpp.
  virtual Formulas batch(const BatchStep& /*step*/) const { return {}; }

  /// What replaces the node on this device; null to keep it, and call `schedule`. Only this rule
  /// and the next may look at a device, so derivatives and export see a portable graph.
  virtual Formula select_implementation(const Formula& node, Device /*device*/) const {
    return decompose(node);
  }

  /// Takes the work of neighbouring nodes into its own kernels, by replacing this node or later
  /// ones. It is asked both before and after implementations are selected.
  virtual std::vector<Substitution> fuse(const Formula& /*node*/,
                                         const Neighbours& /*around*/) const {
    return {};
  }

  struct Traits {
    /// If not 0, this is a multi-output operation that updates that many leading operands in place.
    /// `GetResult{i}` is the new value of operand `i`.
    std::size_t updated_operands = 0;
    /// Its kernels destroy their operands, so they get a copy of any that is still needed.
    bool clobbers_operands = false;
    /// Its result may be the very memory of an operand.
    bool runs_in_place = false;
    /// A transposed operand is offered to `accepts` as a view, before it is copied.
    bool reads_transposes = false;
    /// It reads and writes each element once, so a profile can count its bytes.
    bool has_known_traffic = true;
    /// Its kernels evaluate side formulas. So a scalar operand is passed by value, as a buffer in
    /// an `argument` slot, and by default it accepts every layout. It must have a single output.
    bool evaluates_formulas = false;
  };
  virtual Traits traits() const { return {}; }
  /// Whether `schedule` can use the last of these buffers with its present layout; if not, the
  /// planner goes through a dense copy. The planner asks for each operand in order, and then for
  /// the result. The default accepts dense, aligned buffers.
  virtual bool accepts(std::span<const BufferRef> buffers, const Target& target) const;
  /// Adds the steps that compute it. The buffers are the operands', and then the result's.
  virtual void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                        Plan& plan) const;

  /// Whether `to_hlo` can write this node. If not, its decomposition is exported.
  virtual bool has_hlo(const Node& /*node*/) const { return false; }
  /// Writes StableHLO, and gives each result.
  virtual std::vector<hlo::Parts> to_hlo(const Node& node,
                                         const std::vector<hlo::Parts>& operands) const;
};

/// Null for one of the core kinds of node.
inline const OpDef* op_of(const Node& node) {
  const auto* primitive = node.as<node::Primitive>();
  return primitive != nullptr ? primitive->op.get() : nullptr;
}

/// Whether the operation takes this operand as an argument of its kernels, and not from memory.
inline bool is_passed_by_value(const Node& operand, const OpDef& op) {
  return operand.as<node::Argument>() != nullptr && op.traits().evaluates_formulas;
}

}  // namespace weft::detail
