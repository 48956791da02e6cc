// Whole programs as graphs: functions, the nodes that hold them, and the ways to rewrite one.
#pragma once

#include <functional>
#include <unordered_map>

#include "codegen/ir.hpp"
#include "graph/node.hpp"
#include "support/fingerprint.hpp"

namespace weft::detail {

using Formulas = std::vector<Formula>;

struct Function {
  Formulas parameters;
  Formulas results;
  Formulas effects = {};  ///< launches that print, and control that holds such

  /// The results, and then the effects.
  Formulas roots() const;
  Formulas parameters_and_roots() const;
  /// Returns a copy with other roots.
  Function with_roots(Formulas roots) const;
};

/// Equal for functions that compute the same.
Hash hash_of(const Function& function);

/// Run-time literals from this number on come from an enclosing loop, instead of from the caller.
inline constexpr std::uint32_t first_iteration_literal = 1U << 31;

/// The operands of a Control node are the arguments of its bodies, which all have the same
/// parameters: first those that a loop carries, then those that it slices, then the rest.
struct ControlFlow {
  enum class Form : std::uint8_t {
    call,        ///< one body, which a derivative recomputes instead of saving its values
    branch,      ///< two bodies; the first runs if an extra last operand is true
    while_loop,  ///< a step and a test
    /// One body, which returns the carried values and then any others. Those others are stacked
    /// along a new first axis, and each iteration takes one slice of each sliced operand along that
    /// axis.
    repeat,
  };

  Form form;
  std::vector<Function> bodies;
  std::size_t carried = 0;
  std::size_t sliced = 0;
  std::int64_t count = 0;
  bool backward = false;  ///< it slices and stacks from the end
  /// For export alone: a repeat ends early once the first value that it carries is not 0.
  bool stops_at_status = false;
  /// The literal through which a repeat's body reads how many iterations are done, as an i64.
  RunTimeLiteral iteration = {};
  Hash hash = {};

  bool has_effects() const;
};

struct Controlled {
  Formula node;
  Formulas results;
};
/// Parameters of outer functions that the bodies use become operands, and unused ones are dropped.
Controlled make_control(ControlFlow flow, Formulas operands, const Formula& predicate = nullptr);

struct KernelSource;

/// A launch of a user's kernel, complete except for the addresses of its operands, which are dense
/// and aligned.
struct KernelLaunch {
  struct Pointer {
    std::size_t operand;
    std::int64_t offset;  ///< in bytes
    std::uint32_t position;
  };
  /// Some bytes of one of the literals, which the kernel takes at `position` in its arguments.
  struct Scalar {
    std::size_t literal;
    std::uint32_t offset;
    std::uint32_t size;
    std::uint32_t position;
  };

  RunTimeLiteral run_time_literal(std::size_t number) const {
    return run_time.empty() ? std::nullopt : run_time[number];
  }

  std::string label;
  std::shared_ptr<const ir::Kernel> kernel;
  std::int64_t groups = 0;
  std::vector<std::byte> arguments;
  std::vector<Pointer> pointers;
  std::vector<Scalar> scalars;
  std::optional<std::uint32_t> status_position;
  std::optional<std::uint32_t> print_buffer_position;
  std::vector<bool> writes;  ///< by operand; `GetResult{i}` is what becomes of operand `i`

  LiteralTable literals;  ///< those of the kernel's function, and then its scalar arguments
  std::vector<RunTimeLiteral> run_time;  ///< by literal; empty if none is
  Hash structure;                        ///< covers everything but the values of the literals
  Hash code;  ///< of the compiled kernel, in which some literals are constants
  std::shared_ptr<const KernelSource> source;  ///< null once implementations are selected
};

/// A UserKernel node is lowered for one device already. This gives the same launch as a portable
/// primitive, and the new value of each operand. It is defined with that primitive, in ops/kernel.
Controlled as_operation(const Formula& user_kernel);

/// `backward` takes the node's operands after the results, and then a cotangent for each result.
struct CustomRule {
  std::size_t results;
  Function backward;
  bool is_linear = true;  ///< in the cotangents
};

Formula make_parameter(Type type, const Shape& shape, std::uint64_t trace = 0);
Formula make_constant(std::vector<std::byte> bytes, Type type, const Shape& shape);
/// A node with several results, which are read with `get_result`.
Formula make_multi_output(node::Action action, Formulas operands);
Formula get_result(const Formula& producer, std::size_t index, Type type, const Shape& shape);
Formula zeros_of(Type type, const Shape& shape);
inline Formula zeros_like(const Formula& model) { return zeros_of(model->type, model->shape); }

/// Makes a node with no place. No node in a function has one.
Formula plain_node(node::Action action, Type type, const Shape& shape, Formulas operands);
/// Returns a copy of the node with these operands, or the node itself if it already has them.
Formula remade(const Formula& node, Formulas operands);

/// Each node once, after its operands. The operands of a node at which `stops` holds are left out.
Formulas in_order(const Formulas& roots, const std::function<bool(const Node&)>& stops = {});

/// Gives each node, with its operands already rewritten, to `rule`. Bodies are not entered.
using Rule = std::function<Formula(const Formula&)>;
Formulas rewritten(const Formulas& roots, const Rule& rule);
Formulas substituted(const Formulas& roots, const Formulas& from, const Formulas& to);
/// The same as `rewritten`, in a function and in all the bodies within it.
Function rewritten_deeply(const Function& function, const std::function<Rule()>& make_rule);

/// The parameters that the roots use, beyond those known.
Formulas free_parameters(const Formulas& roots, const Formulas& known);

template <class Value>
using ByNode = std::unordered_map<const Node*, Value>;

}  // namespace weft::detail
