// The forward rule of control flow: the same form, which carries, slices and returns tangents too.
#include <algorithm>

#include "passes/autodiff/bodies.hpp"
#include "passes/autodiff/forward.hpp"
#include "passes/autodiff/silent.hpp"

namespace weft::detail {
namespace {

class TangentFlow {
 public:
  TangentFlow(const Formula& control, const Cotangents& tangents, Hazard beyond, const Sweep& sweep)
      : control_(control),
        flow_(without_prints(*control->as<node::Control>()->flow)),
        inputs_(flow_.bodies[0].parameters),
        tangents_(tangents),
        beyond_(beyond),
        sweep_(sweep),
        sides_(flow_.form == ControlFlow::Form::branch ? 2 : 1) {
    std::vector<bool> varies;
    for (const Cotangent& tangent : tangents) varies.push_back(tangent.value != nullptr);
    varies = varying_parameters(flow_, varies);
    const auto holds = [&](std::size_t i) -> bool { return varies[i]; };
    const Formulas sources = chosen(inputs_, indices_where(0, inputs_.size(), holds));
    std::vector<bool> reaches(flow_.bodies[0].results.size());
    for (std::size_t side = 0; side < sides_; ++side) {
      const Formulas& results = flow_.bodies[side].results;
      const auto varying = varying_with(sources, in_order(results));
      for (std::size_t i = 0; i < results.size(); ++i)
        reaches[i] = reaches[i] || varying.contains(results[i].get());
    }
    carried_ =
        indices_where(0, flow_.carried, [&](std::size_t i) { return holds(i) || reaches[i]; });
    sliced_ = indices_where(flow_.carried, flow_.carried + flow_.sliced, holds);
    fixed_ = indices_where(flow_.carried + flow_.sliced, inputs_.size(), holds);
    returned_ = indices_where(flow_.carried, reaches.size(),
                              [&](std::size_t i) -> bool { return reaches[i]; });
  }

  Cotangents run() {
    const Formulas& operands = control_->operands;
    const PassedCotangents slices(chosen(tangents_, sliced_), chosen(operands, sliced_),
                                  flow_.count);
    const PassedCotangents fixed(chosen(tangents_, fixed_), chosen(operands, fixed_));
    CotangentPorts ports(chosen(inputs_, carried_), std::vector(carried_.size(), beyond_));
    ports.admit(chosen(tangents_, carried_));
    Formulas carried;
    std::vector<Cotangents> by_body(sides_);
    std::vector<Replacements> inner(sides_);
    for (bool has_grown = true; has_grown;) {
      carried = ports.parameters();
      Cotangents given = ports.unpack(carried);
      for (const Cotangents* more : {&slices.inside, &fixed.inside})
        given.insert(given.end(), more->begin(), more->end());
      has_grown = false;
      for (std::size_t side = 0; side < sides_; ++side) {
        by_body[side] = sweep_body(flow_.bodies[side], given, inner[side] = {});
        has_grown = ports.admit(by_body[side]) || has_grown;
      }
    }
    const auto returned_of = [&](const Cotangents& found) {
      return Cotangents(found.begin() + std::ssize(carried_), found.end());
    };
    CotangentPorts exits(chosen(flow_.bodies[0].results, returned_),
                         std::vector(returned_.size(), beyond_));
    for (const Cotangents& found : by_body) exits.admit(returned_of(found));

    // The carried tangents come first, and the sliced ones between the carried and sliced values.
    const auto with_tangents = [&](const Formulas& all, const Formulas& first,
                                   const Formulas& middle, const Formulas& last) {
      const auto edge = all.begin() + static_cast<std::ptrdiff_t>(flow_.carried);
      return listed(first, Formulas(all.begin(), edge), middle, Formulas(edge, all.end()), last);
    };
    ControlFlow both = flow_;
    both.carried += carried.size();
    both.sliced += slices.parameters.size();
    both.bodies[0].parameters =
        with_tangents(inputs_, carried, slices.parameters, fixed.parameters);
    for (std::size_t side = 0; side < sides_; ++side) {
      both.bodies[side].results =
          inner[side].applied_to(listed(ports.pack(by_body[side]), flow_.bodies[side].results,
                                        exits.pack(returned_of(by_body[side]))));
    }
    const Formulas made =
        make_control(
            std::move(both),
            with_tangents({operands.begin(), operands.begin() + std::ssize(inputs_)},
                          ports.pack(chosen(tangents_, carried_)), slices.operands, fixed.operands),
            sides_ == 2 ? operands.back() : nullptr)
            .results;

    Cotangents found(flow_.bodies[0].results.size());
    auto next = made.begin();
    for (auto i = carried_.begin(); Cotangent & tangent : ports.unpack(next))
      found[*i++] = std::move(tangent);
    const Formulas values = next_formulas(next, found.size());
    if (sweep_.replacements != nullptr) sweep_.replacements->add(control_, values);
    for (auto i = returned_.begin(); Cotangent & tangent : exits.unpack(next))
      found[*i++] = std::move(tangent);
    return found;
  }

 private:
  /// Returns the carried tangents, and then the returned ones.
  Cotangents sweep_body(const Function& body, const Cotangents& given, Replacements& inner) const {
    const BodyFacts facts{sparse_accesses_in(body, flow_.carried)};
    Sweep sweep = sweep_;
    sweep.body = &facts;
    sweep.replacements = &inner;
    return forward(
        listed(chosen(body.results, carried_), chosen(body.results, returned_)),
        listed(chosen(inputs_, carried_), chosen(inputs_, sliced_), chosen(inputs_, fixed_)), given,
        beyond_, sweep);
  }

  const Formula& control_;
  ControlFlow flow_;
  const Formulas& inputs_;
  const Cotangents& tangents_;
  Hazard beyond_;
  const Sweep& sweep_;
  std::size_t sides_;  ///< the bodies to differentiate, which excludes a loop's test
  /// The parameters of each kind that have tangents, and the results that do and are not carried.
  std::vector<std::size_t> carried_, sliced_, fixed_, returned_;
};

}  // namespace

Cotangents forward_through_control(const Formula& control, const Cotangents& tangents,
                                   Hazard beyond, const Sweep& sweep) {
  if (std::ranges::none_of(tangents, [](const Cotangent& it) { return it.value != nullptr; }))
    return Cotangents(control->as<node::Control>()->flow->bodies[0].results.size());
  return TangentFlow(control, tangents, beyond, sweep).run();
}

}  // namespace weft::detail
