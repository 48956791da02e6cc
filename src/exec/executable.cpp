// Finds or makes the plan of a statement or a function, and uploads its constants.
#include "exec/executable.hpp"

#include <utility>

#include "core/layout.hpp"
#include "exec/code_cache.hpp"
#include "exec/execute.hpp"
#include "graph/key_writer.hpp"

namespace weft::detail {
namespace {

/// Unrolling keeps a second copy of a loop's state, which may take this fraction of the device.
constexpr std::size_t unrolled_memory_divisor = 16;

PlanOptions options_for(Context& context, bool is_statement) {
  const DeviceInfo& device = context.driver().info();
  return {.target = device.target,
          .device = context.device(),
          .is_statement = is_statement,
          .max_unrolled_bytes =
              static_cast<std::int64_t>(device.total_memory / unrolled_memory_divisor)};
}

std::shared_ptr<const LoadedPlan> find_plan(const BoundFunction& function,
                                            const PlanOptions& options, Context& context) {
  const auto planned = [&] { return plan_bodies(make_plan(function, options), options); };
  // A statement's whole executable is cached, so its plan needs no entry of its own.
  if (options.is_statement) return std::make_shared<const LoadedPlan>(planned(), context, true);
  const Hash key = function.key(context.device());
  if (auto known = CodeCache<LoadedPlan>::find(key)) return known;
  return CodeCache<LoadedPlan>::emplace(key, planned(), context, false);
}

std::shared_ptr<const LoadedPlan> find_body(const PlannedBody& body, const Predicates& predicates,
                                            Context& context) {
  KeyWriter writer;
  writer.add_hash(body.function.key(context.device()));
  for (const LaunchPredicate predicate : predicates) writer.add(predicate);
  const Hash key = writer.hash();
  if (auto known = CodeCache<LoadedPlan>::find(key)) return known;
  return CodeCache<LoadedPlan>::emplace(key, body.plan, context, false, predicates);
}

}  // namespace

std::shared_ptr<const Executable> Executable::of_statement(const Graph& graph,
                                                           const Tensor& destination) {
  Context& context = destination.storage->context();
  const Hash key = graph.key(destination, context.device());
  if (auto known = CodeCache<Executable>::find(key)) return known;
  const PlanOptions options = options_for(context, true);
  auto [function, ports] =
      function_of_statement(graph, {destination.layout, misalignment(destination)});
  return CodeCache<Executable>::emplace(
      key, optimise_and_bind(std::move(function), std::move(ports), options), options, context);
}

Executable::Executable(const Function& function, Ports ports, Context& context)
    : Executable(optimise_and_bind(function, std::move(ports), options_for(context, false)),
                 options_for(context, false), context) {}

Executable::Executable(const BoundFunction& function, const PlanOptions& options, Context& context)
    : Executable(function, find_plan(function, options, context)) {}

Executable::Executable(const PlannedBody& body, const Predicates& predicates, Context& context)
    : Executable(body.function, find_body(body, predicates, context)) {}

Executable::Executable(const BoundFunction& function, std::shared_ptr<const LoadedPlan> loaded)
    : loaded_(std::move(loaded)),
      reads_(function.ports().parameters.size()),
      can_overwrite_(reads_.size(), true),
      bytes_(loaded_->bytes()) {
  for (std::size_t slot = 0; slot < plan().inputs.size(); ++slot) {
    const std::size_t source = plan().inputs[slot].source;
    if (source >= reads_.size()) continue;
    reads_[source] = true;
    if (!plan().in_place[slot]) can_overwrite_[source] = false;
  }
  for (const node::Argument* argument : function.graph().arguments())
    constants_.scalars.push_back(
        {function.parameter_of(argument), argument->literal, argument->bits});
  for (const Formula& formula : function.constants()) {
    const RunTimeLiteral literal = formula->as<node::Constant>()->literal;
    constants_.arrays.push_back(
        {literal, literal ? Tensor{} : uploaded(formula, loaded_->context.device())});
    if (!literal) bytes_ += byte_count(constants_.arrays.back().elements.layout);
  }
}

Tensor uploaded(const Formula& constant, Device device) {
  Tensor there = allocate_dense(constant->type, constant->shape, device);
  copy_elements(there, borrow_host(constant->as<node::Constant>()->bytes->data(), there.layout));
  return there;
}

}  // namespace weft::detail
