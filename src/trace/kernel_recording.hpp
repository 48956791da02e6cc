// The recording of a kernel: its symbols, the blocks that they belong to, and formulas as IR.
#pragma once

#include <deque>

#include "trace/kernel_memory.hpp"
#include "trace/recording.hpp"

namespace weft::detail {

class KernelRecording final : public Recording {
 public:
  struct Variable {
    Type type;
    std::vector<ir::Value> parts;
    int loops;  ///< around its declaration
  };
  /// A `when`, which may yet get its `otherwise`.
  using Branch = ir::Id;
  using Meaning = std::variant<Variable, KernelArray, KernelElement, Branch>;

  KernelRecording(const KernelForm& form, const Target& target) : frame(form, target) {}

  /// Throws TraceError, naming `what`, outside a kernel.
  static KernelRecording& current(const char* what);

  Symbol declare(const Formula& initial) override;
  Formula value_of(Symbol symbol) override;
  void store(Symbol symbol, int offset, const Formula& value) override;

  Symbol define(Meaning meaning);
  /// Throws TraceError if the symbol's block has ended.
  const Meaning& meaning_of(Symbol symbol) const;
  /// Records `body` as a block whose symbols end with it.
  void in_block(bool is_loop, const std::function<void()>& body);
  bool is_in_loop() const { return loops_ > 0; }

  /// See `retire_copy`.
  void retire(std::span<const Symbol> fields) noexcept;
  void check_nothing_lost() const;

  ir::Number lower(const Formula& formula);
  Formula raise(const ir::Number& number);

  KernelFrame frame;
  KernelMemory memory{frame};

 private:
  ir::Number read(const Variable& variable);

  std::deque<std::pair<Meaning, std::size_t>> symbols_;  ///< each with its block
  std::vector<ir::Number> numbers_;                      ///< what the leaves of formulas stand for
  std::vector<bool> open_{true};
  std::size_t block_ = 0;
  int loops_ = 0;
  /// For each variable, when it was last used: negative for a store that no later turn of a loop
  /// reads.
  std::map<std::size_t, std::int64_t> last_use_;
  std::int64_t clock_ = 0;
  bool lost_a_change_ = false;
};

}  // namespace weft::detail
