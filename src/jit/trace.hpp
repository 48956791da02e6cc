// The tracer: while one is active on a thread, statements change formulas rather than memory.
//
// Each block of memory is a cell, whose value is a formula of the trace's parameters. A view reads
// or writes a window of its cell. The body of a cond or a loop is a level within the trace, in
// which a cell from outside has a parameter of its own.
#pragma once

#include <map>
#include <set>

#include "graph/dense_views.hpp"
#include "jit/generator_state.hpp"
#include "runtime/storage.hpp"

namespace weft::detail {

using CellNumber = std::size_t;

struct Cell {
  Type type;
  Shape shape;
  const std::byte* address;  ///< that its views count from
  std::optional<Device> device;
  std::uint64_t level;  ///< that made it
  /// Windows whose values are known outright, until the cell changes.
  std::vector<std::pair<Window, Formula>> shortcuts = {};
};

/// Memory that the function reaches by itself.
struct Capture {
  Tensor whole;
  std::uintptr_t holder;
  CellNumber cell;
  Formula parameter;
};

struct CapturedGenerator {
  std::shared_ptr<GeneratorState> state;
  CellNumber cell;
  Words parameters;
};

/// What all levels of a trace share.
struct TraceRoot {
  std::vector<Cell> cells;
  std::vector<Capture> captures;
  std::vector<CapturedGenerator> generators;
  std::vector<Device> devices;  ///< of the cells that were used
  /// It read something that a later call cannot find again, so it serves one call.
  bool is_passing = false;
  int differentiations = 0;
  std::uint64_t prints = 0;
};

class Trace {
 public:
  /// The parameters that stand for outer cells in the bodies of one cond or loop.
  using Imports = std::map<CellNumber, Formula>;

  /// A whole trace, or a level within the current one. Either is current for its lifetime.
  Trace();
  explicit Trace(Imports& imports);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  static Trace* current() noexcept;
  TraceRoot& root() const { return *root_; }
  /// A parameter that users' formulas may hold while this trace lasts.
  Formula new_scalar(Type type) const;

  /// A new cell. With no place it belongs to no device.
  Tensor holding(Formula value, std::optional<Place> place);
  Tensor allocate(Type type, const Shape& shape, Place place);
  /// Another storage of this level, for the same cell.
  Tensor alias(const Tensor& tensor);

  /// In terms of the parameters, as things are now.
  Formula resolve(const Formula& formula);
  Formula read(const Tensor& tensor);
  void write(const Tensor& tensor, const Formula& value);
  void execute(const Tensor& destination, const Formula& formula);

  std::pair<CellNumber, Window> locate(const Tensor& tensor);
  Formula value(CellNumber cell);
  void set(CellNumber cell, Formula value);

  Words words_of(const std::shared_ptr<GeneratorState>& state);
  void set_words(const std::shared_ptr<GeneratorState>& state, const Words& words);
  /// The state gets cells of its own, in this level.
  void adopt(GeneratorState& state, const Words& words);

  /// Whether an Array with this storage may take another: only one of this level may.
  bool owns(const Storage& storage) const { return storage.traced().level == number_; }
  bool knows(std::uint64_t level) const;
  void note_foreign_move() noexcept { moved_foreign_ = true; }
  /// Throws TraceError if an Array from outside was moved from.
  void check_moves() const;

  /// The cells from outside that this level changed.
  std::set<CellNumber> changed;
  Formulas effects;

 private:
  CellNumber capture(const Tensor& tensor);
  CellNumber cells_of(const std::shared_ptr<GeneratorState>& state);
  CellNumber add_cell(Cell cell, Formula value);
  Trace& outermost();

  std::uint64_t number_;
  Trace* interrupted_;
  Trace* outer_ = nullptr;
  Imports* imports_ = nullptr;
  std::shared_ptr<TraceRoot> root_;
  std::unordered_map<CellNumber, Formula> values_;
  bool moved_foreign_ = false;
};

/// The formula's elements in host memory, whatever is being traced.
std::vector<std::byte> bytes_now(const Formula& formula);

}  // namespace weft::detail
