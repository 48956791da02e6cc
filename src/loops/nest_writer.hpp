// Writes the body of a loop nest at the points that a schedule chooses.
#pragma once

#include <map>

#include "codegen/number.hpp"
#include "loops/nest.hpp"
#include "loops/step_writer.hpp"

namespace weft::detail {

/// A value for each loop counter. Counters that the evaluated instructions do not use may be unset.
struct Point : std::vector<ir::Value> {
  using vector::vector;

  struct Shift {
    Shape by;
    ir::Id name;  ///< identifies the shift, whose distances must not affect the source
  };

  /// This point, moved along each loop. The distances are folded into kernel arguments.
  Point shifted(const Shape& by, ir::Id name) const {
    Point point = *this;
    point.shift = {by, name};
    return point;
  }

  std::optional<Shift> shift;
};

/// The points of a vector: `width` consecutive ones along `loop`.
struct Run {
  Point first;
  int loop = 0;
  int width = 1;
  bool starts_anywhere = false;  ///< or else at a multiple of `width`

  /// A number that divides the first counter.
  int grain() const { return starts_anywhere ? 1 : width; }
  Point at(int lane) const;
};

class NestWriter : public StepWriter {
 public:
  /// Instructions whose values the emitter supplies. Each is the same for all points of a run.
  using Given = std::map<std::size_t, ir::Number>;

  NestWriter(const Nest& nest, const std::string& name, int group_size, const Target& target);

  const Nest& nest() const { return nest_; }
  bool has_groups() const { return has_groups_; }
  /// Converts only if the types differ, since a struct has no conversion even to itself.
  ir::Number as(Type type, const ir::Number& number);
  Point origin() const { return Point(nest_.extents.size()); }
  Point zero() { return Point(nest_.extents.size(), index(0)); }
  ir::Value extent(int loop) { return extent_divisor(loop).value; }
  /// Sets the counters of the loops `[first, end)` from their joint row-major count.
  void unravel(ir::Value count, int first, int end, Point& point);

  /// Makes `unravel` count so many iterations of the loop, of which some may lie past its end.
  void pad_loop(int loop, std::int64_t extent) { extents_[loop] = divisor("padded", extent); }

  /// The form must be one of the nest's own.
  ir::Value value_of(const Linear& form, const Point& point);
  /// The value of any form that has no constant and no derived counter.
  ir::Value offset_of(const Linear& form, const Point& point);
  using Builder::load;
  std::vector<ir::Number> load(const Access& access, const Run& run);
  std::vector<ir::Number> evaluate(std::size_t wanted, const Run& run, const Given& given = {}) {
    return evaluate_all({wanted}, run, given)[0];
  }
  /// The `side` instructions that are not given take `sides`, one for each point of the run.
  std::vector<std::vector<ir::Number>> evaluate_all(const std::vector<std::size_t>& wanted,
                                                    const Run& run, const Given& given = {},
                                                    std::span<const ir::Number> sides = {});
  void write(const Access& access, const Run& run, std::span<const ir::Number> values);
  void write(const Run& run, std::span<const ir::Number> values) {
    write(nest_.main_write(), run, values);
  }
  /// As `write`, for a contiguous run whose address the caller knows to be aligned for its width.
  void write_aligned(const Run& run, std::span<const ir::Number> values);
  /// The values of several instructions, at each point of a run.
  using Values = std::vector<std::vector<ir::Number>>;
  /// Evaluates the outputs that are not per row, and then the instructions `also`.
  Values evaluate_outputs(const Run& run, const Given& given = {},
                          const std::vector<std::size_t>& also = {});
  void write_outputs(const Run& run, const Values& values);
  /// Whether to reuse earlier loads of the same run. All loads must then be in the outermost block.
  void keep_loads(bool keeps) { keeps_loads_ = keeps; }
  /// Makes shifted points add to their offsets, instead of having pointers of their own. That takes
  /// one more instruction, but in a loop the compiler would fill its registers with the pointers.
  void share_pointers() { shares_pointers_ = true; }
  /// The access's indirect counters must have just been evaluated at `point`.
  ir::Value offset_in(const Access& access, const Point& point);
  ir::Value pointer(const Access& access, const Point& point = {});
  /// Hoists the outputs' offsets to here, out of the branches that store them.
  void locate_outputs(const Point& point);
  /// Brings the element's memory into the cache, and does not wait for it.
  void prefetch(const Access& access, const Point& point);

 private:
  using Counters = std::map<std::size_t, ir::Value>;

  const Divisor& extent_divisor(int loop);
  std::vector<ir::Number> load_read(std::size_t slot, const Run& run);
  ir::Value linear_part(const Linear& form, int unit, const Point& point, Counters& counters);
  ir::Value unshifted(const Linear& form, int unit, const Point& point, Counters& counters);
  ir::Value with_constant(const Linear& form, const Point& point, Counters& counters);
  ir::Value derived_counter(std::size_t index, const Point& point, Counters& counters);
  ir::Number argument(const Instruction& instruction);
  ir::Number compute(const Instruction& instruction, std::span<const ir::Number> operands,
                     const Point& point);
  const std::vector<ir::Value>& numbers_of(const Instruction& instruction);
  ir::Value checked(const Instruction& instruction, ir::Value index);
  ir::Value searched(const Instruction& instruction, const ir::Number& wanted);
  /// The scalars in each of the widest aligned accesses that cover the run.
  int vector_length(const Access& access, const Run& run) const;
  /// The run's memory parts, if loading whole words takes fewer loads than that.
  std::vector<ir::Value> load_as_words(const Access& access, const Run& run);
  /// Covers the run with the widest aligned accesses, and calls `visit(offset, scalars)` for each.
  void for_each_vector(const Access& access, const Run& run,
                       const std::function<void(ir::Value, int)>& visit);

  const Nest& nest_;
  bool has_groups_;
  Dialect dialect_;
  bool keeps_loads_ = false;
  bool shares_pointers_ = false;
  std::map<std::tuple<std::size_t, std::vector<ir::Id>, int>, std::vector<ir::Number>> loads_;
  std::map<int, Divisor> extents_;
  std::map<std::size_t, Divisor> bounds_;
  std::map<std::pair<Linear, int>, std::vector<ir::Value>> coefficients_;
  std::map<const Linear*, ir::Value> constants_;
  std::map<std::pair<ir::Id, std::vector<std::int64_t>>, ir::Value> shifts_;
  std::map<std::pair<const Access*, std::optional<ir::Id>>, ir::Value> pointers_;
  /// An aligned pointer for `load_as_words`, and how many scalars it lies before the access's own.
  std::map<const Access*, std::pair<ir::Value, ir::Value>> word_pointers_;
  std::map<std::size_t, std::vector<ir::Value>> arguments_;
  std::map<const Instruction*, std::vector<ir::Value>> numbers_;
  /// The latest value of each indirect counter at each point.
  std::map<std::pair<std::size_t, std::vector<ir::Id>>, ir::Value> indirect_;
  std::optional<ir::Value> status_;
};

/// The alignment in bytes, up to `vector_bytes`, that the start of every run along `loop` is known
/// to have. For single points `loop` is -1.
int alignment_of(const Access& access, int loop);

/// A map kernel's name: `copy`, `fill`, or `map_` and the last operation.
std::string map_name(const Nest& nest);

}  // namespace weft::detail
