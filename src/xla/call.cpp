// One call of a compiled function: checks the arguments against its trace, and delivers the
// results.
#include <algorithm>
#include <cstring>

#include "exec/execute.hpp"
#include "frontend/jit/leaves.hpp"
#include "support/text.hpp"
#include "xla/compiled.hpp"

namespace weft::detail::xla {
namespace {

using Among = Recorded::Location::Among;
using Access = Passing::Access;

class Call {
 public:
  Call(const Compiled& compiled, Flat& arguments, Body body, std::span<const Passing> passing)
      : compiled_(compiled),
        flat_(arguments),
        passing_(passing),
        prepared_(prepare(body)),
        recorded_(*prepared_.recorded),
        module_(module_of(prepared_)),
        results_{{}, recorded_.builder} {
    results_.flat.leaves = recorded_.results;
    results_.flat.plain = recorded_.plain_results;
    for (Leaf& leaf : results_.flat.leaves) {
      if (leaf.generator) leaf.generator = copy_generator(leaf.generator);
    }
  }

  Results run(bool keeps) {
    const GeneratorLocks locks(flat_.leaves, {});
    for (const Module::Slot& slot : module_.parameters) {
      if (slot.location.among == Among::arguments) check_parameter(slot);
    }
    for (const Module::Slot& slot : module_.results) {
      if (slot.location.among == Among::arguments)
        check_change(slot.location.index,
                     slot.place && !slot.location.word ? Access::replace : Access::write);
    }
    for (const auto& [index, leaf] : recorded_.emptied) check_change(index, Access::replace);

    std::vector<std::unique_ptr<Shards>> made = execute();
    // Everything that can fail comes before the first change to an argument.
    std::vector<Tensor> arrived;
    arrived.reserve(made.size());
    for (const Module::Slot& slot : module_.results)
      arrived.push_back(arrive(slot, std::move(made[arrived.size()]), keeps));
    for (const auto& [index, leaf] : recorded_.emptied)
      (flat_.leaves[index] = leaf).fate = Leaf::Fate::replaced;
    for (std::size_t i = 0; i < arrived.size(); ++i) deliver(module_.results[i], arrived[i]);
    return std::move(results_);
  }

 private:
  /// The function's arguments are rebuilt from these, so first check that they match its model.
  TracedCall prepare(Body body) const {
    check_plain_values();
    return compiled_.prepare(body);
  }

  std::size_t argument_of(std::size_t leaf) const {
    const auto is_before = [&](const auto& end) { return end[0] <= leaf; };
    return std::ranges::partition_point(flat_.ends, is_before) - flat_.ends.begin();
  }
  const void* resident_of(std::size_t leaf) const { return passing_[argument_of(leaf)].resident; }
  Leaf& leaf_at(const Recorded::Location& at) {
    return (at.among == Among::results ? results_.flat : flat_).leaves[at.index];
  }
  std::uint64_t* word_at(const Recorded::Location& at) {
    return numbers_of(leaf_at(at).generator->numbers)[at.word.value_or(0)];
  }

  void check_plain_values() const {
    const Flat& model = compiled_.model;
    for (std::size_t i = 0; i < model.ends.size(); ++i) {
      const std::size_t end = model.ends[i][1];
      if (flat_.ends[i] == model.ends[i] && flat_.plain.compare(0, end, model.plain, 0, end) == 0)
        continue;
      throw TraceError(text(
          "xla: a plain value, or the size of a container, in argument {} differs from the one "
          "that the function was compiled for. Compile it again, or pass a number as tracked(x).",
          i + 1));
    }
  }

  void check_parameter(const Module::Slot& slot) {
    const Leaf& leaf = leaf_at(slot.location);
    const std::size_t number = argument_of(slot.location.index) + 1;
    if (leaf.generator) return static_cast<void>(numbers_now(leaf.generator));
    if (shape_of_leaf(leaf) != slot.tiling.shape()) {
      throw ShapeError(text(
          "xla: an array in argument {} has the shape {}, and the function was compiled for {}.",
          number, to_string(shape_of_leaf(leaf)), to_string(slot.tiling.shape())));
    }
    const Shards* shards = shards_of(leaf);
    if (shards == nullptr) return;
    if (shards->engine != module_.engine)
      throw PlaceError(text("xla: argument {} is on another Client's devices.", number));
    if (shards->tiling != slot.tiling) {
      throw PlaceError(
          text("xla: an array in argument {} is {}, and the function takes it {}. Put it again; "
               "Sharding(mesh) is whole on each device.",
               number, shards->tiling.described(), slot.tiling.described()));
    }
  }

  /// The trace assumed that the arguments do not overlap, so a changed one must not.
  void check_change(std::size_t index, Access needed) const {
    const std::size_t argument = argument_of(index);
    if (passing_[argument].access < needed) {
      throw TraceError(
          text("xla: the function {} argument {}, which is {}.",
               needed == Access::write ? "writes to" : "changes or resizes", argument + 1,
               passing_[argument].access == Access::write ? "a View" : "const or a formula"));
    }
    const Leaf& changed = flat_.leaves[index];
    const void* resident = resident_of(index);
    if (resident == nullptr && changed.tensor.storage) check_writable(changed.tensor, "xla");
    const auto meets = [&](const Tensor& captured) { return may_share(changed.tensor, captured); };
    if (resident == nullptr && changed.tensor.storage &&
        std::ranges::any_of(prepared_.captured.arrays, meets)) {
      throw TraceError(text(
          "xla: the function changes an array in argument {}, which shares memory with one that "
          "it captures. Pass a copy.",
          argument + 1));
    }
    for (std::size_t i = 0; i < flat_.leaves.size(); ++i) {
      const Leaf& other = flat_.leaves[i];
      const bool is_shared = resident != nullptr || resident_of(i) != nullptr
                                 ? resident == resident_of(i) && argument_of(i) != argument
                                 : (changed.generator && changed.generator == other.generator) ||
                                       (changed.tensor.storage && other.tensor.storage &&
                                        may_share(changed.tensor, other.tensor));
      if (i != index && is_shared) {
        throw TraceError(
            text("xla: the function changes an array in argument {}, which shares memory with one "
                 "in argument {}. Pass a copy.",
                 argument + 1, argument_of(i) + 1));
      }
    }
  }

  Formula literal_value(std::size_t number, const Module::Slot& slot) const {
    for (const auto& [own, constant] : recorded_.constants) {
      if (own != number) continue;
      const std::byte* elements = constant->as<node::Constant>()->bytes->data();
      return read(wrapped(elements, slot.type, constant->shape, nullptr, cpu()));
    }
    return scalar_at(recorded_.fingerprint.literals.bytes_of(number), slot.type);
  }

  Formula value_at(const Recorded::Location& at) {
    if (at.among == Among::captures) return read(prepared_.captured.arrays[at.index]);
    const Leaf& leaf = leaf_at(at);
    if (leaf.generator) return scalar_at(word_at(at), Type::u64);
    return leaf.formula ? leaf.formula : read(leaf.tensor);
  }

  std::vector<std::unique_ptr<Shards>> execute() {
    std::vector<std::unique_ptr<Shards>> sent;
    std::vector<const Shards*> given;
    const std::size_t first_literal = recorded_.sources.size();
    for (const Module::Slot& slot : module_.parameters) {
      const std::size_t number = given.size();
      const Recorded::Location& at = slot.location;
      if (given.emplace_back(at.among == Among::arguments ? shards_of(leaf_at(at)) : nullptr))
        continue;
      const Formula value = number < first_literal
                                ? value_at(at)
                                : literal_value(module_.literals[number - first_literal], slot);
      given.back() = sent.emplace_back(Shards::upload(module_.engine, value, slot.tiling)).get();
    }
    return module_.execute(given);
  }

  Tensor arrive(const Module::Slot& slot, std::unique_ptr<Shards> shards, bool keeps) {
    const Recorded::Location& at = slot.location;
    const bool stays = at.among == Among::results ? keeps : resident_of(at.index) != nullptr;
    if (at.word || (!stays && !slot.place)) return shards->download(cpu());
    const Place place = slot.place ? *slot.place : place_of(leaf_at(at).tensor);
    return stays ? resident_tensor(std::move(shards), place) : shards->download(place);
  }

  void deliver(const Module::Slot& slot, const Tensor& arrived) {
    const Recorded::Location& at = slot.location;
    Leaf& leaf = leaf_at(at);
    if (at.word) {
      std::memcpy(word_at(at), arrived.address, sizeof(std::uint64_t));
    } else if (slot.place || arrived.storage->keeper) {
      leaf = leaf_of(leaf.kind, arrived);
      if (at.among == Among::arguments) leaf.fate = Leaf::Fate::replaced;
    } else {
      assign(leaf.tensor, read(arrived));
      leaf.fate = Leaf::Fate::changed;
    }
  }

  const Compiled& compiled_;
  Flat& flat_;
  std::span<const Passing> passing_;
  const TracedCall prepared_;
  const Recorded& recorded_;
  const Module& module_;
  Results results_;
};

}  // namespace

Results run(const Compiled& compiled, Flat& arguments, Body body, std::span<const Passing> passing,
            bool keeps) {
  if (is_tracing())
    throw TraceError(
        "xla: an Executable cannot be called while tracing. Call its function itself.");
  return Call(compiled, arguments, body, passing).run(keeps);
}

}  // namespace weft::detail::xla
