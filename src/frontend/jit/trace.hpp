// The tracer: while one is active on a thread, statements change formulas rather than memory.
//
// Each block of memory is a cell, whose value is a formula of the trace's parameters. A view reads
// or writes a window of its cell. The body of a cond or a loop is a level within the trace, in
// which a cell from outside has a parameter of its own.
#pragma once

#include <map>
#include <memory_resource>
#include <set>

#include "device/runtime/storage.hpp"
#include "frontend/jit/generator_state.hpp"
#include "frontend/jit/host_memory.hpp"
#include "frontend/jit/tape.hpp"
#include "frontend/jit/transcript.hpp"
#include "graph/dense_views.hpp"

namespace weft::detail {

class DerivedCache;
struct KnownParameters;

using CellNumber = std::size_t;

struct Cell {
  Type type;
  Shape shape;
  const std::byte* address;  ///< the origin of its views' offsets
  std::optional<Device> device;
  std::uint64_t level = 0;  ///< that made it
  Formula value = {};       ///< in that level
  /// Values of windows that can be read without slicing the cell, until it is written.
  std::vector<std::pair<Window, Formula>> shortcuts = {};
  /// An Array gave this memory up, as in a swap, and the trace copies elements to the same effect.
  /// That is right only if the memory has no views, which would have followed the swap.
  bool is_swapped_by_copy = false;
  /// Shows whether a block reaches its state through a capture too. The block resets this, and each
  /// use lowers it to the level that made the storage in use.
  std::uint64_t outermost_user = 0;
  Storage* captured = nullptr;
  /// The strides of an argument that is not dense. Its cell is always dense.
  std::optional<Strides> callers_strides = std::nullopt;
  std::uint64_t name = 0;  ///< in the transcript
  /// All the storages for this cell, if there are several. A write through one makes the formulas
  /// of all of them stale, because without tracing they are one array.
  std::vector<std::weak_ptr<Storage>> storages = {};
  /// The windows that were written, unless there are many or one covers the whole cell.
  std::vector<Window> written_parts = {};
  bool is_written_whole = false;
  std::optional<int> word = std::nullopt;  ///< which of a Generator's `Words` it holds
};

/// An array that the function uses without receiving it as an argument.
struct Capture {
  Tensor whole;
  CellNumber cell;
  Formula parameter;
};

/// A captured Array's identity and shape, from when the function used it.
struct Watched {
  bool is_unchanged() const {
    const std::shared_ptr<Storage> now = storage.lock();
    return now && now->holder() == holder && now->form().shape == shape;
  }

  std::weak_ptr<Storage> storage;
  std::uintptr_t holder;
  Shape shape;
};

struct CapturedGenerator {
  std::shared_ptr<GeneratorState> state;
  CellNumber cell;
  Words parameters;
};

struct RecordedWrite {
  std::weak_ptr<Storage> storage;
  std::uint64_t version_before;
};

/// What all levels of a trace share.
struct TraceRoot {
  TraceRoot(Trial& own_trial, TraceTape& own_tape) : trial(own_trial), tape(own_tape) {
    cells.reserve(8);  // a Cell is costly to move, and most functions need a few
  }

  Trial& trial;
  TraceTape& tape;
  std::vector<Cell> cells;
  Transcript transcript{trial, cells};
  HostMemoryWatch host_memory{trial};
  /// The writes to storages that outlive the level which wrote them.
  std::vector<RecordedWrite> writes;
  Formulas leaves;  ///< of the formulas that `resolve` is in, kept here to save allocations
  std::vector<Capture> captures;
  std::unordered_map<const Storage*, CellNumber> captured_cells;
  std::unordered_map<const Storage*, Watched> watched;
  /// The addresses of the Arrays without storage that the function used, other than its arguments.
  std::vector<const void*> empty_arrays;
  /// Whether a statement wrote through each storage that the trace made, by its number.
  std::vector<bool> is_written;
  /// How often `locate` was given each storage that has been the state of a block.
  std::unordered_map<const Storage*, std::uint64_t> visits;
  std::vector<CapturedGenerator> generators;
  std::vector<Device> devices;  ///< of the cells that were used
  KnownParameters* known = nullptr;
  /// The function read something that only running it can find, so it cannot be frozen.
  bool needs_rerun = false;
  int differentiations = 0;
  /// The rules of `custom_jvp` and of `custom_vjp` that are being recorded.
  int open_jvp_rules = 0, open_vjp_rules = 0;
  /// How many replicas will run what is being recorded. It is 0 outside `vmap` and `jacobian`.
  std::int64_t replicas = 0;
  std::uint64_t prints = 0;
  /// An exception left a body, which is therefore only partly recorded.
  bool has_broken_body = false;
};

/// While it lasts, what is recorded will be batched.
class Batching {
 public:
  Batching(TraceRoot& root, std::int64_t count) : root_(root), before_(root.replicas) {
    root.replicas = std::max<std::int64_t>(before_, 1) * std::max<std::int64_t>(count, 1);
  }
  Batching(const Batching&) = delete;
  Batching& operator=(const Batching&) = delete;
  ~Batching() { root_.replicas = before_; }

 private:
  TraceRoot& root_;
  std::int64_t before_;
};
/// Operations may then record a form that suits a batch better than one replica.
bool is_batching() noexcept;

class Trace {
 public:
  /// The parameters that stand for outer cells in the bodies of one cond or loop.
  using Imports = std::map<CellNumber, Formula>;

  /// The first starts a trace, and the second a level within the current one. Either is this
  /// thread's current trace until it is destroyed.
  Trace(Trial& trial, TraceTape& tape);
  explicit Trace(Imports& imports);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  static Trace* current() noexcept;
  /// Whether that level is being recorded, on any thread.
  static bool is_open(std::uint64_t level);
  std::uint64_t number() const { return number_; }
  TraceRoot& root() const { return *root_; }
  TraceTape& tape() const { return root_->tape; }

  // These five build nodes of the graph, as steps of the tape.
  Formula new_parameter(Type type, const Shape& shape = {}) const;
  Formula zeros(Type type, const Shape& shape) const;
  /// Marks the value as one to differentiate by, or as one that derivatives do not pass.
  Formula marked(const Formula& value, bool stops) const;
  Formula window_of(const Formula& whole, std::int64_t offset, const Layout& layout) const;
  Formula with_window(const Formula& whole, std::int64_t offset, const Layout& layout,
                      const Formula& values) const;

  /// Returns a leaf that stands for a node of the graph in users' formulas, while this level lasts.
  Formula stand_in_for(const Formula& value);

  /// Returns a tensor for a new cell. If there is no place, the cell belongs to no device.
  Tensor holding(Formula value, std::optional<Place> place);
  Tensor allocate(Type type, const Shape& shape, Place place);
  std::shared_ptr<Storage> new_storage(Place place, CellNumber cell);
  /// Returns a tensor for the same elements, with a new storage that belongs to this level.
  Tensor alias(const Tensor& tensor);
  /// Marks an empty Array as one that was passed in, so that `watch` does not take it for a
  /// capture.
  static Tensor as_argument(Tensor tensor);
  bool is_written(const Storage& traced) const { return root_->is_written[traced.traced().number]; }
  /// Notes that a frozen trace is valid only while this Array keeps its memory and its shape.
  void watch(const Tensor& tensor);

  /// Translates a user's formula to the graph, in which each array is replaced by its current
  /// value.
  Formula resolve(const Formula& formula);
  Formula read(const Tensor& tensor);
  void write(const Tensor& tensor, const Formula& value);
  void execute(const Tensor& destination, const Formula& formula);
  /// Makes the formulas over the tensor's array stale.
  void note_write(const Tensor& tensor);
  void make_stale(const std::shared_ptr<Storage>& storage);
  /// Restores the versions that the storages had when `root().writes` had this size, and returns
  /// the writes since then.
  std::vector<RecordedWrite> take_back_writes(std::size_t count);

  void note_device(Device device);
  /// Notes that the function uses these elements. Returns their cell, and their offset in it.
  std::pair<CellNumber, std::int64_t> locate(const Tensor& tensor);
  const Formula& value(CellNumber cell);
  void set(CellNumber cell, Formula value);
  /// What an open body imports as this parameter, or null if none does.
  Formula outer_value(const Formula& parameter);

  Words words_of(const std::shared_ptr<GeneratorState>& state);
  void set_words(const std::shared_ptr<GeneratorState>& state, const Words& words);
  /// Creates three cells in this level for the Generator's words.
  void adopt(GeneratorState& state, const Words& words);

  /// Whether this level made the storage. Only then may its Array be given another.
  bool owns(const Storage& storage) const { return storage.traced().level == number_; }
  bool knows(std::uint64_t level) const;
  void note_foreign_move() noexcept { moved_foreign_ = true; }
  /// Throws TraceError if an Array from outside was moved from, or a body was left by an exception.
  void check_repeatable() const;

  /// The cells from outside that this level changed.
  std::set<CellNumber> changed;
  Formulas effects;

 private:
  CellNumber capture(const Tensor& tensor);
  CellNumber cells_of(const std::shared_ptr<GeneratorState>& state);
  CellNumber add_cell(Cell cell, Formula value);
  Trace& outermost();
  Trace& level_that_made(const Node& node);
  Formula resolve_leaf(const Formula& leaf);

  std::uint64_t number_;
  Trace* interrupted_;
  Trace* outer_ = nullptr;
  Imports* imports_ = nullptr;
  std::optional<TraceRoot> own_root_;
  TraceRoot* root_;
  std::uint64_t outer_body_;
  std::unordered_map<CellNumber, Formula> outer_values_;  ///< of the cells that other levels made
  std::pmr::monotonic_buffer_resource arena_;
  /// The node of the graph for each literal and stand-in that was made in this level. A literal
  /// that several statements use must stay one, so that they can share what is computed from it.
  std::pmr::unordered_map<Formula, Formula> images_{&arena_};
  bool moved_foreign_ = false;
};

/// The formula's elements in host memory, whatever is being traced.
std::vector<std::byte> bytes_now(const Formula& formula);

}  // namespace weft::detail
