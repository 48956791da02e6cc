// Compiles a function, and describes the result.
#include "core/layout.hpp"
#include "exec/execute.hpp"
#include "exec/routine_state.hpp"
#include "ops/linalg/elimination.hpp"
#include "passes/unroll.hpp"
#include "plan/function_plan.hpp"
#include "support/fork.hpp"
#include "support/lru_cache.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

std::atomic<std::uint64_t> compiled_count = 0;

/// All is dense and aligned, and what is carried is changed in place.
Ports ports_of_body(const Function& body, std::size_t carried) {
  Ports ports;
  const auto add = [&](std::vector<Port>& list, const Formula& node) {
    list.push_back({dense_layout(node->type, node->shape)});
    if (list.size() <= carried) list.back().region = list.size() - 1;
  };
  for (const Formula& parameter : body.parameters) add(ports.parameters, parameter);
  for (const Formula& result : body.results) add(ports.results, result);
  return ports;
}

Regions regions_of(const BoundFunction& function) {
  const Ports& ports = function.ports();
  Regions regions;
  for (const node::Input* input : function.graph().inputs()) {
    const std::size_t number = function.source_of(*input).number;
    regions.inputs.push_back(number < ports.parameters.size() ? ports.parameters[number].region
                                                              : std::nullopt);
  }
  for (const Port& port : ports.results) regions.results.push_back(port.region);
  return regions;
}

/// `exp, multiply (3), add`.
std::string tally_of(const std::vector<const char*>& operations) {
  std::vector<std::string> names;
  for (const char* name : operations) {
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  }
  for (std::string& name : names) {
    if (const auto count = std::ranges::count(operations, name); count > 1)
      name += text(" ({})", count);
  }
  return names.empty() ? "copy" : join(names, ", ");
}

std::string title_of(const ControlFlow& flow) {
  if (flow.form == ControlFlow::Form::repeat) return text("repeat {} times", flow.count);
  if (flow.form == ControlFlow::Form::call) return "checkpoint";
  return flow.form == ControlFlow::Form::branch ? "cond" : "while_loop, the body and then the test";
}

}  // namespace

Routine::Prepared::Prepared(const BoundFunction& function, Context& owner)
    : context(owner),
      number(++compiled_count),
      loaded(make_plan(function, owner.driver().info().target), owner),
      regions(regions_of(function)),
      memory(replay_mode(owner) == ReplayMode::branches ? memory_for_branches(loaded, regions)
                                                        : MemoryPlan(loaded.plan)) {
  for (std::size_t step = 0; step < loaded.plan.steps.size(); ++step) {
    const ControlFlow* flow = loaded.plan.steps[step].control.get();
    for (std::size_t i = 0; flow != nullptr && i < flow->bodies.size(); ++i) {
      const bool is_test = flow->form == ControlFlow::Form::while_loop && i == 1;
      const Routine& body = bodies[step].emplace_back(
          flow->bodies[i], ports_of_body(flow->bodies[i], is_test ? 0 : flow->carried), owner);
      loaded.bytes += body.bytes();
    }
  }
}

Routine::Routine(const Function& function, Ports ports, Context& context) : context_(context) {
  auto& cache =
      immortal([] { return new LruCache<Hash, const Prepared>(1024, std::size_t{256} << 20); });
  const DeviceInfo& device = context.driver().info();
  const auto spare_bytes = static_cast<std::int64_t>(device.total_memory / 16);
  const BoundFunction bound(unrolled_by_two(with_own_algebra(function, device.target), spare_bytes),
                            std::move(ports));
  const Hash key = bound.key(context.device());
  compiled_ = cache.find(key);
  if (!compiled_) {
    compiled_ = std::make_shared<const Prepared>(bound, context);
    cache.insert(key, compiled_, compiled_->loaded.bytes);
  }
  bytes_ = compiled_->loaded.bytes;
  for (const node::Input* input : bound.graph().inputs())
    inputs_.push_back(bound.source_of(*input));
  reads_.resize(function.parameters.size());
  for (const BoundFunction::Source& source : inputs_) {
    if (source.number < reads_.size()) reads_[source.number] = true;
  }
  checks_ = compiled_->loaded.plan.checks;
  prints_ = compiled_->loaded.plan.prints;
  for (const auto& [step, bodies] : compiled_->bodies) {
    checks_ = checks_ || std::ranges::any_of(bodies, &Routine::checks);
    prints_ = prints_ || std::ranges::any_of(bodies, &Routine::prints);
  }
  for (const node::Argument* argument : bound.graph().arguments())
    scalars_.push_back({bound.parameter_of(argument), argument->literal, argument->bits});
  for (const Formula& formula : bound.constants()) {
    Constant& constant = constants_.emplace_back(Constant{formula->as<node::Constant>()->literal});
    if (constant.literal) continue;
    constant.elements = uploaded(formula, context.device());
    bytes_ += byte_count(constant.elements.layout);
  }
}

Tensor uploaded(const Formula& constant, Device device) {
  Tensor there = allocate_dense(constant->type, constant->shape, device);
  copy_elements(there, borrow_host(constant->as<node::Constant>()->bytes->data(), there.layout));
  return there;
}

std::string Routine::explain(const std::string& indent) const {
  const LoadedPlan& loaded = compiled_->loaded;
  std::string lines;
  std::size_t launches = 0;
  std::int64_t moved = 0;
  for (std::size_t step = 0; const Note& note : loaded.plan.notes) {
    std::vector<std::string> names;
    std::string bodies;
    for (; step < note.end_step; ++step) {
      const Step& it = loaded.plan.steps[step];
      if (!it.control) {
        names.emplace_back(loaded.name_of(it));
        if (!it.schedule.empty()) names.back() += text(" [{}]", it.schedule);
        continue;
      }
      bodies = text("{}  {}:\n", indent, title_of(*it.control));
      for (const Routine& body : compiled_->bodies.at(step))
        bodies += body.explain(indent + "    ");
    }
    if (!names.empty()) {
      lines += text("{}  {}: {}; reads {}, writes {}\n", indent, join(names, " + "),
                    tally_of(note.operations), byte_text(note.bytes_read),
                    byte_text(note.bytes_written));
      moved += note.bytes_read + note.bytes_written;
    }
    lines += bodies;
    launches += names.size();
  }
  return text("{}{} kernel{}, {} moved, {} of temporaries\n{}", indent, launches,
              launches == 1 ? "" : "s", byte_text(moved), byte_text(compiled_->memory.bytes),
              lines);
}

}  // namespace weft::detail
