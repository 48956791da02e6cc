// The part of a function around a primitive, which the primitive may take into its own kernel.
#pragma once

#include <unordered_set>

#include "core/target.hpp"
#include "graph/op_def.hpp"
#include "graph/side_formula.hpp"

namespace weft::detail {

/// The rearrangements of a primitive's result that a consumer may contain.
enum class Views : std::uint8_t {
  none,
  reshapes,
  all,  ///< also rolls, and slices of step 1
};

class Neighbours {
 public:
  /// A kernel repeats a side formula for each element that an item holds. So a longer formula
  /// would slow the compiler, and take registers from the primitive.
  static constexpr int default_instructions = 160;

  Neighbours(const Function& function, Device device, const Target& target, bool is_statement);

  Device device() const { return device_; }
  const Target& target() const { return target_; }
  /// Whether the function is one untraced statement.
  bool is_statement() const { return is_statement_; }
  /// Each after its operands.
  const Formulas& nodes() const { return nodes_; }

  const Formulas& users(const Formula& node) const { return facts(node).users; }
  /// Null if the node is a result, has several users, or has one that is taken.
  Formula only_user(const Formula& node) const;
  /// Whether the node gets a buffer whatever is fused, as it is a result or a primitive reads it.
  bool is_stored(const Formula& node) const;

  /// The last node of the longest formula through which all uses of `node` pass, and in which each
  /// element needs a different element of `node`. It is `node` itself if there is none.
  Formula consumer(const Formula& node, Views views,
                   int max_instructions = default_instructions) const;
  /// Cuts out the formula that ends in `root`, and adds the arrays and scalars that it reads to
  /// `operands`, unless they are there. For a producer `given` is null. For a consumer it is the
  /// node of which `root` is the `consumer`.
  Side cut(const Formula& root, const Formula& given, Formulas& operands,
           int max_instructions = default_instructions) const;

  /// Marks the nodes whose work the image does, so that no other primitive is offered them.
  void take(const Substitution& substitution);
  bool is_taken(const Formula& node) const { return facts(node).is_taken; }

 private:
  struct Facts {
    std::size_t position = 0;
    Formulas users = {};
    bool is_result = false;
    bool is_taken = false;
    bool is_fusable = false;
    /// For one element, if all that is fusable below the node is computed for it.
    int instructions = 0;
    int loads = 0;
  };
  struct Cut {
    std::unordered_set<const Node*> nodes;
    int instructions = 0;
  };

  const Facts& facts(const Formula& node) const { return facts_.at(node.get()); }
  Cut nodes_to_cut(const Formula& root, const Formula& given) const;

  Device device_;
  const Target& target_;
  bool is_statement_;
  Formulas nodes_;
  ByNode<Facts> facts_;
};

}  // namespace weft::detail
