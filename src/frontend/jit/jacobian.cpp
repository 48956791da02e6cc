// A Jacobian is a tangent or a pullback, batched over the unit vectors of the smaller side.
#include "weft/jacobian.hpp"

#include <algorithm>

#include "frontend/jit/differentiate.hpp"
#include "frontend/jit/leaves.hpp"
#include "graph/term.hpp"
#include "passes/autodiff/backward.hpp"
#include "passes/autodiff/linearity.hpp"
#include "passes/batching/batching.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

bool has_derivative(const Formula& array) { return array && can_vary(array->type); }

/// The elements of those arrays that have a derivative, numbered one after another.
struct UnitVectors {
  explicit UnitVectors(const Formulas& arrays) {
    for (const Formula& array : arrays) {
      starts.push_back(count);
      seeds.push_back(has_derivative(array) ? make_parameter(array->type, array->shape) : nullptr);
      if (has_derivative(array)) count += count_of(array->shape);
    }
  }

  /// Takes linear functions of the seeds, and gives their values for each unit vector.
  Formulas images_under(const Formulas& linear) const {
    Function function{{}, linear};
    ReplicasList units;
    for (std::size_t i = 0; i < seeds.size(); ++i) {
      if (!seeds[i]) continue;
      const Shape& shape = seeds[i]->shape;
      const Term is_one =
          is_equal(laid_along(iota(count), 0, 2), iota(count_of(shape)) + starts[i]);
      function.parameters.push_back(seeds[i]);
      units.push_back(
          {reshape(convert(is_one, seeds[i]->type), stacked_shape(count, shape)), true});
    }
    Formulas images;
    for (const Replicas& image : batched_call(function, units, count).results)
      images.push_back(image.stacked(count));
    return images;
  }

  /// The part of an image that belongs to the elements of array `i`.
  Formula rows_for(const Formula& image, std::size_t i) const {
    return part_along(image, 0, starts[i], starts[i] + count_of(seeds[i]->shape));
  }

  Formulas seeds;  ///< a parameter for each array, or null
  std::vector<std::int64_t> starts;
  std::int64_t count = 0;
};

class JacobianBlocks {
 public:
  JacobianBlocks(const ForwardPass& pass, BlockType type, std::int64_t memory)
      : pass_(pass), type_(type), columns_(pass.marks), rows_(pass.outputs) {
    if (columns_.count == 0 || rows_.count == 0) return;
    is_forward_ = goes_forward();
    if (is_forward_) {
      const Formulas all = tangents_of(pass, columns_.seeds);
      images_ = columns_.images_under({all.begin() + std::ssize(pass.outputs), all.end()});
      return;
    }
    Formulas found = gradients(pass.outputs, rows_.seeds, pass.marks, memory);
    for (Formula& gradient : found) gradient = gradient ? gradient : zeros_of(Type::u8, {0});
    images_ = rows_.images_under(found);
  }

  /// The derivative of output `i` by argument `j`. An argument that is not floating gets a copy of
  /// its value, as in a gradient.
  Formula block(std::size_t i, std::size_t j) const {
    const Formula &y = pass_.outputs[i], &x = pass_.marks[j];
    if (!has_derivative(x)) return x ? x->operands[0] : nullptr;
    const Shape shape = extended(y->shape, x->shape);
    check_shape(shape, pass_.name);
    const Type type = type_ == BlockType::of_argument ? x->type
                      : type_ == BlockType::of_result ? y->type
                                                      : promote(x->type, y->type);
    if (!has_derivative(y) || count_of(shape) == 0) return zeros_of(type, shape);
    const Formula part =
        is_forward_ ? columns_.rows_for(images_[i], j) : rows_.rows_for(images_[j], i);
    if (is_record(part->type) ? part->type != type : is_complex(part->type) && !is_complex(type)) {
      throw Unsupported(text(
          "{}: a derivative has {} elements, and its place in the tree holds {}. Make both the "
          "argument and the result single arrays of numbers.",
          pass_.name, name_of(part->type), name_of(type)));
    }
    const Formula ordered = is_forward_ ? reindex(part, move_axis_map(part->shape, 0, -1)) : part;
    return convert(reshape(ordered, shape), type);
  }

 private:
  /// The unit vectors must be real numbers.
  bool goes_forward() const {
    const auto is_real = [](const Formula& seed) {
      return !seed || (!is_record(seed->type) && !is_complex(seed->type));
    };
    const bool has_real_columns = std::ranges::all_of(columns_.seeds, is_real);
    if (std::ranges::all_of(rows_.seeds, is_real))
      return has_real_columns && columns_.count <= rows_.count &&
             !has_nonlinear_rule(pass_.outputs);
    if (has_real_columns) return true;
    throw Unsupported(
        text("{}: either the argument or its result must be real numbers, as a complex number is a "
             "pair of reals. Pass the real and imaginary parts.",
             pass_.name));
  }

  const ForwardPass& pass_;
  BlockType type_;
  UnitVectors columns_, rows_;
  bool is_forward_ = false;
  Formulas images_;  ///< by output going forward, and otherwise by argument
};

}  // namespace

Derivative jacobian_of(const char* name, TraceCache& cache, Flat& x, Body body, BlockType type,
                       std::optional<std::int64_t> memory) {
  const Computed made = computed(name, cache, [&](Trace& trace) {
    std::shared_ptr<ForwardPass> pass;
    {
      // Only the derivative is batched, and the replicas share all that it stores.
      const Batching scope(trace.root(), 1);
      pass = std::make_shared<ForwardPass>(run_forward(name, trace, x, body));
    }
    const std::int64_t budget = memory_budget(trace, name, memory);
    const TraceTape::Key key(TraceTape::Step::jacobian, type, budget);
    const Formulas blocks = derivative_step(trace, key, *pass, {}, [&] {
      const JacobianBlocks jacobian(*pass, type, budget);
      Formulas all;
      for (std::size_t i = 0; i < pass->outputs.size(); ++i) {
        for (std::size_t j = 0; j < pass->marks.size(); ++j) all.push_back(jacobian.block(i, j));
      }
      return all;
    });
    Leaves leaves;
    for (const Formula& block : blocks) {
      const Leaf& argument = pass->argument[leaves.size() % pass->argument.size()];
      const Leaf& result = pass->result[leaves.size() / pass->argument.size()];
      // A tracked number has no place, and its block takes that of the result.
      const bool follows_result =
          type == BlockType::of_result || (type == BlockType::common && !place_of_leaf(argument));
      leaves.push_back(block ? leaf_holding(trace, follows_result ? result : argument, block)
                             : argument);
    }
    return Computed{leaves, pass};
  });
  return {{{}, made.pass->builder}, made.leaves, nullptr};
}

}  // namespace weft::detail
