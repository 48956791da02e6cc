// Writes a portable program, and copies the statements of another into it.
#pragma once

#include <map>

#include "kernel/program.hpp"

namespace weft::detail::portable {

/// Its functions take any 0-d formulas of visible values, and `place` them.
class Builder {
 public:
  using Body = std::function<void()>;

  /// Begins a program with the model's name, grid and arrays, and no statements.
  explicit Builder(const Program& model);
  Program finish() &&;

  const Grid& grid() const { return program_.grid; }
  Array array(ArrayId id) const { return program_.arrays[id]; }
  ArrayId add_array(Array made);

  /// Returns the value that computes the formula, and adds the statements that it lacks. Equal
  /// values are shared, and one that does not change in a loop is computed before it.
  Formula place(const Formula& formula);
  /// How many blocks are open, and how many were when the value was defined.
  std::size_t depth() const { return open_.size(); }
  std::size_t depth_of(const Formula& formula);
  bool is_visible(const Formula& value) const { return find(*value) != nullptr; }

  /// Begins a private array in the open block at `at_depth`, by default the innermost. `fill` is a
  /// constant, or null to leave the array uninitialised.
  ArrayId declare(Type type, const Shape& shape, const Formula& fill, std::size_t at_depth = 0);
  ArrayId variable(const Formula& initial);
  Formula read(ArrayId variable) { return load({variable}, array(variable).type); }
  void assign(ArrayId variable, const Formula& value) { store({variable}, value); }

  Formula load(Access access, Type type);
  void store(Access access, const Formula& value);
  void add(Access access, const Formula& term, bool is_shared);
  Formula atomic(Atomic what, Access access, const Formula& value, const Formula& expected);
  Formula shuffle(const Formula& value, const Formula& lane);
  void barrier();
  /// Adds any statement that has no blocks. Returns its value, which has the type of the model's.
  Formula append(Statement model);

  void when(
      const Formula& condition, const Body& body, const Body& otherwise = [] {});
  /// Adds to the last statement, if that is a branch on this condition, and so shares its values.
  /// The body places `needed`, unless that would repeat much of what earlier branches computed.
  void also_when(const Formula& condition, const Formula& needed, const Body& body);
  /// `body` takes the counter, and returns the condition to stop, or null. `count` may be null.
  void loop_until(const Formula& count, const std::function<Formula(const Formula&)>& body);
  void loop(const Formula& count, const std::function<void(const Formula&)>& body);

 private:
  struct Open {
    std::size_t number;
    bool is_loop;
    Block statements = {};
    std::map<ArrayId, Formula> variables = {};  ///< the values that they are known to hold
    std::size_t last_branch = 0;  ///< the number of the first block of its last branch
  };
  struct Placed {
    Formula formula;  ///< keeps the key's address in use
    Formula value;
    std::size_t depth;
    std::size_t block;
  };

  const Placed* find(const Node& formula) const;
  Formula define(Formula value, std::size_t at_depth);
  /// How many of the formula's nodes were placed in blocks that have ended.
  std::size_t repeats_in(const Formula& formula) const;
  Formula place_node(const Formula& node);
  Block within(Open block, const Body& body);

  Program program_;
  std::vector<Open> open_;
  std::size_t blocks_ = 0;
  ByNode<Placed> placed_;
  std::unordered_map<Hash, Formula> equals_;
};

/// Copies statements, and maps their values and arrays to the new ones. A pass overrides `copy`.
class Copier {
 public:
  explicit Copier(Builder& builder) : out(builder) {}
  Copier(const Copier&) = delete;
  Copier& operator=(const Copier&) = delete;
  virtual ~Copier() = default;

  virtual void copy(const Statement& statement);
  void copy_all(const Block& block);

  /// What is not mapped stands for itself, as constants and positions do.
  Formula image(const Formula& value) const;
  Formulas image(Formulas list) const;
  ArrayId image(ArrayId array) const;
  Access image(const Access& access) const;

  Builder& out;
  ByNode<Formula> values;
  std::map<ArrayId, ArrayId> arrays;
};

}  // namespace weft::detail::portable
