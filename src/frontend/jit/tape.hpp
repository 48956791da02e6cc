// Lets a recording reuse the graph that the function's previous recording built.
//
// The tracer builds each piece of its graph in a step: a pure function of a few words and a few
// earlier nodes. The tape lists the previous recording's steps in order. While each new step equals
// the next entry, the tape returns that entry's nodes and nothing is built. At the first difference
// it drops the remaining entries, and appends new ones from there. A node that is built outside a
// step therefore costs only time: it matches nothing, so all later steps are built again.
//
// The value of a literal is not compared, but written into the node on the tape. Those nodes must
// therefore never reach the user or outlive the recording, unless the tape is retired. The hash of
// a reused cond or loop still covers the old values, until the simplifier computes it again.
#pragma once

#include "graph/key_writer.hpp"
#include "graph/literals.hpp"

namespace weft::detail {

/// One thread uses it at a time. Its nodes refer to no array.
class TraceTape {
 public:
  using Nodes = std::span<const Formula>;

  enum class Step : std::uint8_t {
    node,
    statement,
    zeros,
    read,
    write,
    scatter,
    advance,
    control,
    parameters,
    fingerprint,
    gradient,
    tangent,
    custom_rule,
    transposed_rule,
    batch,
    jacobian,
    iterative_solve,
  };
  /// Holds everything that a step depends on, besides its input nodes.
  struct Key : KeyWriter {
    template <class... Words>
    explicit Key(Step step, Words... words) {
      add(step, words...);
    }
  };

  /// Until `rewind` is called, a tape just runs each step.
  void rewind();
  bool is_active() const { return is_active_; }
  /// Runs all later steps, and never changes a node again.
  void retire() { is_active_ = false; }
  /// Ends a recording. Returns whether another may use the tape.
  bool finish();

  /// Returns `make()`, which gives a Formula or Formulas, or what it gave in the last recording.
  template <class Make>
  auto step(const Key& key, Nodes inputs, const Make& make) {
    using Made = std::invoke_result_t<Make>;
    constexpr bool is_one = std::is_same_v<Made, Formula>;
    if (!is_active_) return make();
    if (const Entry* entry = match(key, inputs)) {
      const Nodes found = outputs_of(*entry);
      if constexpr (is_one) return found[0];
      else return Made(found.begin(), found.end());
    }
    Made made = make();
    if constexpr (is_one) append(key, inputs, {&made, 1});
    else append(key, inputs, made);
    return made;
  }

  /// A step that makes a node like `model`, with these operands.
  Formula node_like(const Node& model, Nodes operands = {});
  /// A step that hashes the function's structure. The literals have their current values.
  FunctionFingerprint fingerprint(const Function& function);
  /// Call it before a step that reads the values of literals. If any has changed, that step and all
  /// later ones are built again.
  void depend_on_literals();

 private:
  /// Its key, inputs and outputs are ranges of `words_` and `nodes_`.
  struct Entry {
    std::uint32_t first_word;
    std::uint32_t words;
    std::uint32_t first_node;
    std::uint32_t inputs;
    std::uint32_t outputs;
    Hash structure;  ///< of a fingerprint
  };

  /// Consumes the next entry if it is this step, and otherwise drops it and all that follow.
  const Entry* match(const Key& key, Nodes inputs);
  void append(const Key& key, Nodes inputs, Nodes outputs, const Hash& structure = {});
  void truncate();
  Nodes outputs_of(const Entry& entry) const {
    return Nodes(nodes_).subspan(entry.first_node + entry.inputs, entry.outputs);
  }

  std::vector<Entry> entries_;
  std::vector<std::int64_t> words_;
  /// Holds the inputs too, so that no other node can take the address of one.
  Formulas nodes_;
  std::size_t next_ = 0;
  std::size_t constant_bytes_ = 0;
  bool is_active_ = false;
  bool has_new_literals_ = false;
};

}  // namespace weft::detail
