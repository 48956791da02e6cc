// Chooses the shadow that each operand gets, and its initial contents.
#include "ops/kernel/derivatives.hpp"

#include <algorithm>

#include "kernel/autodiff/preaccumulation.hpp"
#include "kernel/autodiff/preparation.hpp"
#include "kernel/autodiff/reversal.hpp"
#include "kernel/autodiff/tangent.hpp"
#include "kernel/scratch.hpp"
#include "kernel/slices.hpp"
#include "ops/kernel/extrema.hpp"

namespace weft::detail {
namespace {

template <class Value>
std::set<portable::ArrayId> arrays_in(const std::map<portable::ArrayId, Value>& map) {
  std::set<portable::ArrayId> keys;
  for (const auto& [id, value] : map) keys.insert(id);
  return keys;
}

Formula in_form(const ShadowArray& shadow, bool is_encoded) {
  return shadow.is_encoded == is_encoded ? shadow.value : portable::recoded(shadow.value);
}

/// An operand that has no value yet is scratch memory.
Formulas launch_derived(const portable::Program& whole, Formulas operands,
                        const std::set<portable::ArrayId>& outputs) {
  portable::Program program = with_scratch_operands(without_dead_code(whole, outputs));
  program.is_derived = true;
  operands.resize(program.arrays.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i] && program.arrays[i].space == portable::Array::Space::operand)
      operands[i] = unwritten(program.arrays[i].type, program.arrays[i].shape);
  }
  return launched(program, operands, outputs).results;
}

/// The cotangent of a sum is one number, which is then never stored as a whole array.
Formula without_copies(const Formula& array) {
  const auto* moved = array->as<node::Reindex>();
  if (moved == nullptr) return array;
  const Formula& source = array->operands[0];
  return source->shape.empty() ? source : reindex_without_broadcast(source, moved->map);
}

class AdjointLauncher {
 public:
  AdjointLauncher(const portable::Promoted& promoted, Formulas operands,
                  const ShadowArrays& cotangents, const std::map<portable::ArrayId, bool>& inputs)
      : promoted_(promoted),
        program_(promoted.program),
        operands_(std::move(operands)),
        cotangents_(cotangents),
        inputs_(inputs),
        analysis_(program_),
        activity_(program_, arrays_in(inputs), arrays_in(cotangents)),
        out_(program_) {}

  std::map<portable::ArrayId, Formula> run(std::int64_t memory) && {
    for (const auto& [id, is_encoded] : inputs_) {
      const portable::Array& array = program_.arrays[id];
      gradients_[id] = portable::dead_shadow(array.type, array.shape, is_encoded);
    }
    for (portable::ArrayId id = 0; id < program_.arrays.size(); ++id) {
      if (program_.arrays[id].space != portable::Array::Space::operand || !activity_.is_active(id))
        continue;
      if (analysis_.is_written(id) || cotangents_.contains(id)) add_written(id);
      else add_read(id);
    }
    emit_reversal(out_, program_, analysis_, activity_, shadows_, memory);

    std::set<portable::ArrayId> outputs;
    for (const auto& [id, is_encoded] : computed_) outputs.insert(shadows_.at(id).shadow.array());
    portable::Program adjoint = std::move(out_).finish();
    adjoint.name = adjoint.name.empty() ? "grad" : adjoint.name + "_grad";
    const Formulas results = launch_derived(adjoint, operands_, outputs);
    for (const auto& [id, is_encoded] : computed_)
      gradients_[id] =
          in_form({results[shadows_.at(id).shadow.array()], is_encoded}, inputs_.at(id));
    return gradients_;
  }

 private:
  /// The kernel updates the shadow, only reads it, or only writes it.
  enum class Use : std::uint8_t { update, read, write };
  using Code = portable::Statement::Code;

  void add_shadow(portable::ArrayId id, const ShadowArray& initial, Use use) {
    const portable::Shadow shadow = portable::Shadow::operand(
        out_, program_.arrays[id], initial.value->shape, initial.is_encoded);
    shadows_.emplace(id, portable::ArrayShadow{shadow, use == Use::read, use == Use::write});
    operands_.resize(shadow.array());
    operands_.push_back(initial.value);
    if (use != Use::read && inputs_.contains(id)) computed_[id] = initial.is_encoded;
  }

  std::int64_t count_active(portable::ArrayId id, Code code) const {
    return std::ranges::count_if(analysis_.accesses_of(id), [&](const portable::Statement* it) {
      return it->code == code && activity_.is_active(*it);
    });
  }

  void add_read(portable::ArrayId id) {
    const portable::Array& array = program_.arrays[id];
    const bool is_once =
        promoted_.operands.contains(id) || analysis_.touch_once(analysis_.accesses_of(id));
    double loaded = 0;
    for (const portable::Statement* it : analysis_.accesses_of(id)) {
      if (!activity_.is_active(*it)) continue;
      loaded += promoted_.operands.contains(id) ? static_cast<double>(count_of(array.shape))
                                                : analysis_.certain_runs(*it);
    }
    const bool is_all_written =
        is_once && !is_record(array.type) &&
        loaded == static_cast<double>(count_of(array.shape) * (is_complex(array.type) ? 2 : 1));
    const Formula initial = is_all_written
                                ? unwritten(portable::shadow_type(array.type), array.shape)
                                : gradients_.at(id);
    add_shadow(id, {initial, inputs_.at(id)}, is_once ? Use::write : Use::update);
  }

  void add_written(portable::ArrayId id) {
    const portable::Array& array = program_.arrays[id];
    const auto given = cotangents_.find(id);
    if (given == cotangents_.end())
      return add_shadow(id, {portable::dead_shadow(array.type, array.shape, true), true},
                        Use::update);
    const ShadowArray& cotangent = given->second;
    const bool is_input = inputs_.contains(id);
    const bool keeps_cotangent = count_active(id, Code::load) == 0 &&
                                 (count_active(id, Code::store) == 0 ||
                                  (!is_input && analysis_.touch_once(analysis_.accesses_of(id))));
    if (!keeps_cotangent) return add_shadow(id, {in_form(cotangent, true), true}, Use::update);
    // Only a whole shadow reports a bad index.
    const bool needs_checks =
        std::ranges::any_of(analysis_.accesses_of(id), [&](const portable::Statement* it) {
          return it->access.is_checked && !analysis_.is_always_inside(it->access);
        });
    const Formula shadow = needs_checks ? cotangent.value : without_copies(cotangent.value);
    add_shadow(id, {shadow, cotangent.is_encoded}, Use::read);
    if (is_input) gradients_[id] = in_form(cotangent, inputs_.at(id));
  }

  const portable::Promoted& promoted_;
  const portable::Program& program_;
  Formulas operands_;
  const ShadowArrays& cotangents_;
  const std::map<portable::ArrayId, bool>& inputs_;
  const portable::Analysis analysis_;
  const portable::Activity activity_;
  portable::Builder out_;
  std::map<portable::ArrayId, portable::ArrayShadow> shadows_;
  std::map<portable::ArrayId, bool> computed_;  ///< whether the kernel leaves that gradient encoded
  std::map<portable::ArrayId, Formula> gradients_;
};

}  // namespace

std::map<portable::ArrayId, Formula> launch_adjoint(const portable::Program& program,
                                                    Formulas operands, ShadowArrays cotangents,
                                                    const std::map<portable::ArrayId, bool>& inputs,
                                                    std::int64_t memory) {
  portable::Promoted promoted = with_own_elements_promoted(
      prepared(with_extrema_decided(program, operands), arrays_in(cotangents)));
  for (const auto& [id, result] : promoted.operands) {
    auto entry = result ? cotangents.extract(id) : ShadowArrays::node_type();
    if (entry) cotangents.emplace(result.value_or(0), std::move(entry.mapped()));
  }
  const portable::Activity activity(promoted.program, arrays_in(inputs), arrays_in(cotangents));
  promoted.program = with_jacobians_of_loops(promoted.program, activity);
  return AdjointLauncher(promoted, std::move(operands), cotangents, inputs).run(memory);
}

std::map<portable::ArrayId, Formula> launch_tangent(const portable::Program& program,
                                                    Formulas operands, const ShadowArrays& tangents,
                                                    const std::set<portable::ArrayId>& outputs) {
  std::set<portable::ArrayId> all_live;
  for (const auto& [id, tangent] : tangents) {
    if (!tangent.is_encoded && !outputs.contains(id)) all_live.insert(id);
  }
  const portable::Program primal = prepared(with_extrema_decided(program, operands), outputs);
  const std::vector<bool> is_written = primal.written();
  std::erase_if(all_live, [&](portable::ArrayId id) { return is_written[id]; });
  portable::Tangent tangent = tangent_of(primal, arrays_in(tangents), all_live, outputs);
  tangent.program.name = primal.name.empty() ? "jvp" : primal.name + "_jvp";

  operands.resize(tangent.program.arrays.size());
  std::set<portable::ArrayId> wanted;
  for (const auto& [id, shadow] : tangent.shadows) {
    const portable::Array& array = primal.arrays[id];
    operands[shadow] = tangents.contains(id) ? in_form(tangents.at(id), !all_live.contains(id))
                                             : portable::dead_shadow(array.type, array.shape, true);
    if (outputs.contains(id)) wanted.insert(shadow);
  }
  const Formulas results = launch_derived(tangent.program, std::move(operands), wanted);
  std::map<portable::ArrayId, Formula> found;
  for (const auto& [id, shadow] : tangent.shadows) {
    if (outputs.contains(id)) found[id] = results[shadow];
  }
  return found;
}

}  // namespace weft::detail
