// The pullback of a kernel, as an operation of its own.
//
// Its kernel is written only when it is planned or exported. Its own derivatives come from the
// kernel's tangent program, as the Hessian is symmetric. Only kernels and their tangent programs
// are therefore ever reversed, to any order, and never a program that logs and checkpoints.
#include "kernel/autodiff/shadows.hpp"
#include "ops/kernel/derivatives.hpp"
#include "passes/batching/batch_step.hpp"

namespace weft::detail {
namespace {

/// Some operands of the kernel, and whether the shadow of each is encoded.
using ShadowForms = std::map<portable::ArrayId, bool>;

Formula marked_copy(const Formula& value) {
  return plain_node(node::Mark{}, value->type, value->shape, {value});
}

/// Its operands are a placeholder for the gradient of each input, the kernel's own operands, and
/// the cotangent of each output. Gradients and cotangents are shadows.
class KernelPullback final : public OpDef {
 public:
  KernelPullback(KernelAttributes kernel, ShadowForms inputs, ShadowForms outputs,
                 std::int64_t memory)
      : kernel_(std::move(kernel)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        memory_(memory) {}

  const char* name() const override { return "kernel"; }
  void write_attributes(KeyWriter& key) const override {
    key.add_hash(kernel_.code->hash);
    key.add(inputs_.size(), outputs_.size(), memory_);
    for (const ShadowForms* forms : {&inputs_, &outputs_}) {
      for (const auto& [id, is_encoded] : *forms) key.add(id, is_encoded);
    }
  }
  Inferred infer(std::span<const Formula> /*operands*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = inputs_.size()}; }
  bool is_linear(const Formula& /*node*/, const std::vector<bool>& depends) const override {
    return std::ranges::count(primals_in(depends), true) == 0;
  }

  Formula decompose(const Formula& node) const override {
    Formulas gradients;
    for (const auto& [id, gradient] :
         launch_adjoint(program(), primals_in(node->operands), cotangents_in(node->operands),
                        inputs_, memory_))
      gradients.push_back(gradient);
    return make_multi_output(node::Tuple{}, std::move(gradients));
  }

  Cotangents vjp(const BackwardStep& step, const Cotangents& results) const override {
    ShadowArrays directions;
    for (std::size_t i = 0; const auto& [id, is_encoded] : inputs_) {
      if (i < results.size() && results[i].value)
        directions[id] = {portable::as_shadow(results[i], shadow_type_of(id)),
                          !results[i].live.is_all()};
      ++i;
    }
    Formulas primals = primals_in(step.node->operands), sources;
    std::vector<Hazard> beyond;
    for (std::size_t i = 0; i < primals.size(); ++i) {
      if (!step.varies[inputs_.size() + i]) continue;
      sources.push_back(primals[i] = marked_copy(primals[i]));
      beyond.push_back(step.beyond[inputs_.size() + i]);
    }
    std::set<portable::ArrayId> outputs;
    for (const auto& [id, is_encoded] : outputs_) outputs.insert(id);
    const std::map<portable::ArrayId, Formula> tangents =
        launch_tangent(program(), primals, directions, outputs);

    Cotangents given(inputs_.size() + primals.size()), seeds;
    Formulas seeded;
    for (const auto& [id, cotangent] : cotangents_in(step.node->operands)) {
      given.emplace_back();
      if (!tangents.contains(id)) continue;
      given.back() = portable::from_shadow(tangents.at(id), shadow_type_of(id), true);
      seeded.push_back(tangents.at(id));
      seeds.push_back(
          portable::from_shadow(cotangent.value, shadow_type_of(id), cotangent.is_encoded));
    }
    const Cotangents found = backward(seeded, seeds, sources, beyond, step.sweep);
    auto next = found.begin();
    for (std::size_t i = inputs_.size(); i < inputs_.size() + primals.size(); ++i) {
      if (step.varies[i]) given[i] = *next++;
    }
    return given;
  }

  /// It is the pullback of the batched kernel, in which each replica has its own inputs.
  Formulas batch(const BatchStep& step) const override {
    const Formula one = make_op<KernelOp>(kernel_, primals_in(step.node->operands));
    BatchStep forward{one, primals_in(step.operands), primals_in(step.is_batched), step.count,
                      step.active};
    Formulas sources;
    std::vector<Hazard> beyond;
    for (const auto& [id, is_encoded] : inputs_) {
      sources.push_back(forward.operands[id] = marked_copy(forward.batched(id)));
      forward.is_batched[id] = true;
      beyond.push_back(is_encoded ? Hazard::singular : Hazard::none);
    }
    const Formulas results = op_of(*one)->batch(forward);
    Formulas outputs;
    Cotangents seeds;
    for (std::size_t i = step.operands.size() - outputs_.size();
         const auto& [id, is_encoded] : outputs_) {
      outputs.push_back(results[id]);
      seeds.push_back(portable::from_shadow(step.batched(i++), results[id]->type, is_encoded));
    }
    const Cotangents found = backward(outputs, seeds, sources, beyond, {.memory = memory_});
    Formulas gradients;
    for (const auto& [id, is_encoded] : inputs_) {
      const Node& source = *sources[gradients.size()];
      const Cotangent& gradient = found[gradients.size()];
      Formula shadow = gradient.value
                           ? portable::as_shadow(gradient, source.type)
                           : portable::dead_shadow(source.type, source.shape, is_encoded);
      if (gradient.value && gradient.live.is_all() == is_encoded)
        shadow = portable::recoded(shadow);
      gradients.push_back(std::move(shadow));
    }
    return gradients;
  }

 private:
  const portable::Program& program() const { return kernel_.code->program; }
  Type shadow_type_of(portable::ArrayId id) const {
    return portable::shadow_type(program().arrays[id].type);
  }

  template <class T>
  std::vector<T> primals_in(const std::vector<T>& all) const {
    return {all.begin() + std::ssize(inputs_), all.end() - std::ssize(outputs_)};
  }
  ShadowArrays cotangents_in(const Formulas& all) const {
    ShadowArrays found;
    for (auto next = all.end() - std::ssize(outputs_); const auto& [id, is_encoded] : outputs_)
      found[id] = {*next++, is_encoded};
    return found;
  }

  KernelAttributes kernel_;
  ShadowForms inputs_, outputs_;
  std::int64_t memory_;
};

}  // namespace

Cotangents KernelOp::vjp(const BackwardStep& step, const Cotangents& results) const {
  const Formulas& primals = step.node->operands;
  ShadowForms inputs, outputs;
  Formulas operands;
  for (std::size_t i = 0; i < primals.size(); ++i) {
    if (!step.varies[i]) continue;
    inputs[i] = step.beyond[i] != Hazard::none;
    operands.push_back(zeros_of(portable::shadow_type(primals[i]->type), primals[i]->shape));
  }
  operands.insert(operands.end(), primals.begin(), primals.end());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].value) continue;
    outputs[i] = !results[i].live.is_all();
    operands.push_back(portable::as_shadow(results[i], primals[i]->type));
  }
  const Formula pullback = make_multi_output(
      node::Primitive{std::make_shared<KernelPullback>(*this, inputs, outputs, step.sweep.memory)},
      operands);
  Cotangents given(primals.size());
  for (std::size_t i = 0; const auto& [id, is_encoded] : inputs) {
    given[id] =
        portable::from_shadow(get_result(pullback, i, operands[i]->type, operands[i]->shape),
                              primals[id]->type, is_encoded);
    ++i;
  }
  return given;
}

}  // namespace weft::detail
