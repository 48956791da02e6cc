// The recording of a kernel: its tape, its symbols, and the blocks that they belong to.
#pragma once

#include <set>

#include "frontend/kernels/map_recording.hpp"
#include "frontend/recording/trial.hpp"
#include "kernel/form.hpp"
#include "kernel/tape.hpp"

namespace weft::detail {

class KernelRecording final : public Recording {
 public:
  using Code = KernelTape::Code;
  using Entry = KernelTape::Entry;
  using Id = KernelTape::Id;

  /// What a symbol stands for.
  struct Meaning {
    Id id;
    Type type;
    int rank = 0;                      ///< of an array
    std::optional<int> argument = {};  ///< the argument that an array belongs to
    bool is_private = false;           ///< whether each item has its own array
  };

  KernelRecording(const KernelForm& form, int subgroup_width, Trial& trial)
      : form_(form), subgroup_width_(subgroup_width), trial_(trial) {}

  /// Throws TraceError, naming `what`, outside a kernel.
  static KernelRecording& current(const char* what);

  /// Runs `body` with a symbol for each argument.
  KernelTape record(Callback<void(const Symbol*)> body) &&;

  const KernelForm& form() const { return form_; }
  int subgroup_width() const { return subgroup_width_; }

  Symbol declare(const Formula& initial) override;
  Formula value_of(Symbol symbol) override;
  void store(Symbol symbol, int offset, const Formula& value) override;

  Id append(Entry entry, std::span<const Id> operands);
  Id append(Entry entry, std::initializer_list<Id> operands = {}) {
    return append(entry, std::span(operands.begin(), operands.size()));
  }
  Id append_array(Scope scope, Type type, const Shape& shape);
  void append_print(std::string_view format, std::span<const Id> values);
  Id append_integer(Type type, std::int64_t value);
  void append_fault(std::string_view message);
  /// Puts a formula of earlier values on the tape.
  Id append_formula(const Formula& formula);
  /// The formula that stands for an entry's value.
  Formula formula_of(Id id) const;

  Symbol define(const Meaning& meaning);
  /// Throws TraceError if the symbol's block has ended.
  const Meaning& meaning_of(Symbol symbol) const;
  bool is_element(Id id) const { return tape_.entries[id].code == Code::element; }

  Symbol when(Id condition, const BlockSite& site, Callback<void()> body);
  void otherwise(Symbol when, Callback<void()> body);
  /// Records the body of the loop that was just appended. `count` is its number of iterations, or 0
  /// if the device decides it. `body_type` identifies the user's body.
  void loop_body(const BlockSite& site, std::int64_t count, std::uintptr_t body_type,
                 Callback<void()> body);
  /// Records the body of the branch or loop that was just appended. It is Weft's own code, which
  /// needs no check of host state.
  void own_body(Callback<void()> body);
  bool is_in_loop() const { return loops_ > 0; }
  [[noreturn]] void refuse_result(const BlockSite& site) const;

 private:
  struct Defined {
    Meaning meaning;
    std::size_t block;
    int loops;  ///< around its definition
  };
  /// The kernel's own arrays so far.
  struct OwnMemory {
    /// Throws TraceError beyond the limits.
    void add(Scope scope, Type type, const Shape& shape);

    std::int64_t local_bytes = 0;
    std::int64_t private_bytes = 0;
    std::set<Type> collective_types;  ///< each has one array
  };
  /// The latest `when` whose body has ended, which may yet get its `otherwise`.
  struct Branch {
    Trial::Block block;
    Id id;
    std::size_t end;
    bool is_empty;
  };

  /// Records `body` as a block whose symbols end with it.
  void in_block(Callback<void()> body);
  /// Returns true if the body was run and recorded nothing.
  bool record_side(const Trial::Block& block, int side, Callback<void()> body);
  void refuse_if_branch_is_empty();
  [[noreturn]] void refuse_empty(const Trial::Block& block) const;

  const KernelForm& form_;
  const int subgroup_width_;
  Trial& trial_;
  KernelTape tape_;
  std::vector<std::uint64_t> names_;  ///< of the entries in the trial's digests, if it keeps any
  std::vector<Defined> symbols_;
  std::vector<bool> open_{true};  ///< by block
  std::size_t block_ = 0;
  int loops_ = 0;
  OwnMemory own_memory_;
  std::optional<Branch> branch_;
};

}  // namespace weft::detail
