// A plan: the kernels that compute a graph on one target, and how to launch them.
#pragma once

#include <compare>
#include <functional>

#include "codegen/ir.hpp"
#include "core/library_call.hpp"
#include "core/target.hpp"
#include "graph/graph.hpp"

namespace weft::detail {

/// Something whose address or value is known only when a plan runs.
struct Slot {
  /// An `argument` is a scalar of the graph, and a `literal` is a `RunTimeLiteral` of a user's
  /// kernel or of a body. A `flag` decides whether a predicated kernel runs, and `outlook` is the
  /// value of an `Outlook`.
  enum class Role : std::uint8_t {
    input,
    argument,
    literal,
    temporary,
    result,
    status,
    print_buffer,
    table,
    flag,
    outlook
  };

  Role role;
  std::uint32_t index = 0;

  auto operator<=>(const Slot&) const = default;
};

/// What a kernel that runs a whole loop must know of errors in the data, in order to stop at one.
enum class Outlook : std::uint8_t { nothing_checks, see_status, has_failed };

struct ControlPlan;

/// Writes the slot's address plus `offset`, or `size` bytes of its value from `offset`, at
/// `position` in a launch's arguments.
struct Binding {
  Slot slot;
  std::int64_t offset;
  std::uint32_t position;
  std::uint32_t size;
};

/// Elements that a step reads or writes, `offset` bytes from the slot's address.
struct Touch {
  Slot slot;
  std::int64_t offset;
  Layout layout;
  bool writes;
  /// Its addresses are not linear, so `finish_traffic` must replace the layout.
  bool is_irregular = false;
};

/// A kernel launch, a library call, or a whole cond or loop.
struct Step {
  std::size_t kernel = 0;
  std::int64_t groups = 0;
  std::vector<std::byte> arguments;  ///< extents and strides are already filled in
  std::vector<Binding> bindings;
  std::optional<std::uint32_t> cleared = {};  ///< a temporary to zero before the launch
  /// For a library call, its index in `Plan::calls`. The bindings are then its operands.
  std::optional<std::size_t> call = {};
  /// For a cond or a loop. The bindings are its operands and then its new results, and each
  /// binding's offset is the stride of that array's first axis.
  std::shared_ptr<const ControlFlow> control = {};
  std::shared_ptr<const ControlPlan> control_plan = {};  ///< set by `plan_bodies`, until loading
  std::optional<std::vector<Touch>> traffic = {};        ///< for profiles; none where it is unknown
  std::string schedule = {};  ///< for `explain`; set in the first step of a loop nest
};

/// Words that the host computes and kernels read, such as an FFT's roots of unity. A device's cache
/// keeps them under the key.
struct ConstantTable {
  Hash key;
  const char* operation;     ///< for errors
  std::size_t recipe_bytes;  ///< the host memory that `words` holds on to
  /// Computes them. It first tells its argument their size in bytes, which may throw.
  std::function<std::vector<std::int64_t>(const std::function<void(std::size_t)>&)> words;
};

struct Temporary {
  std::int64_t bytes;
  std::size_t last_step = 0;
};

/// What the steps since the last note do, for `explain`.
struct Note {
  std::size_t end_step;
  std::vector<const char*> operations;
  std::int64_t bytes_read;
  std::int64_t bytes_written;
  std::optional<double> microseconds = {};  ///< an estimate, if the steps' schedule made one
};

struct Plan {
  std::vector<node::ParameterView> inputs;  ///< one for each input slot
  /// Only slots with the same region may share memory.
  std::vector<std::optional<std::size_t>> result_regions;
  std::vector<ir::Kernel> kernels;
  std::vector<Step> steps;
  std::vector<Temporary> temporaries;
  /// Tables and calls are only descriptions. Each run takes the real ones from the device's cache.
  std::vector<ConstantTable> tables;
  std::vector<LibraryCall> calls;
  /// For each input, whether a statement's result may be written over it. This is decided after
  /// planning, so that `a += b` and `c = a + b` share a plan.
  std::vector<bool> in_place;
  bool checks = false;  ///< whether a kernel may report an error in the data
  bool prints = false;
  bool has_while_kernel = false;  ///< whether some kernel runs a whole while_loop
  std::vector<Note> notes;

  /// The estimated time of its tiled loops and chains.
  double tiled_microseconds() const {
    double total = 0;
    for (const Note& note : notes) total += note.microseconds.value_or(0);
    return total;
  }

  Slot add_temporary(std::int64_t bytes) {
    temporaries.push_back({bytes});
    return {Slot::Role::temporary, static_cast<std::uint32_t>(temporaries.size() - 1)};
  }
};

}  // namespace weft::detail
