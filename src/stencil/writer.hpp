// Writes a stencil program's instructions at the points that an emitter chooses.
#pragma once

#include <map>

#include "codegen/number.hpp"
#include "loops/step_writer.hpp"
#include "stencil/schedule.hpp"

namespace weft::detail::stencil {

/// A point, whose positions have not wrapped around yet, and a region that is known to hold it.
struct Site {
  std::array<ir::Value, grid_rank> at;
  Region region;
};

class StencilWriter : public StepWriter {
 public:
  StencilWriter(const Program& program, const Schedule& schedule,
                const std::vector<BufferRef>& buffers, const Target& target);

  /// A kernel argument that all uses of this value share. Small values are constants.
  ir::Value size(std::int64_t value);
  /// The position of this group's first point, which is in its halo.
  std::array<ir::Value, grid_rank> tile_origin();
  /// Holds every point of every tile.
  Region whole_region() const;
  /// Runs `body` for each of this launch's steps, of which there is at least one.
  void for_each_step(const LoopBody& body);

  /// Any instruction but a variable, a shift or a store. The operands are `operands_within`'s.
  ir::Number evaluate(const Instruction& it, const std::vector<ir::Number>& in, const Site& site);
  ir::Value coordinate(const Coordinate& c, const Site& site);
  ir::Value is_in(const Box& box, const Site& site);
  /// The most consecutive points along the last axis, up to `limit`, that one aligned access
  /// covers.
  int vector_width(const Instruction& access, int limit) const;
  /// These access `count` or `values.size()` points from the site on. `dynamic` is the index, if
  /// any.
  std::vector<ir::Number> load_points(const Instruction& it, const Site& site, ir::Value dynamic,
                                      int count);
  void store_points(const Instruction& it, const Site& site, ir::Value dynamic,
                    const std::vector<ir::Number>& values);

  /// Adds the kernel and its launches. State alternates between its result and a temporary.
  void add_launches(std::int64_t steps, Plan& plan);

 private:
  ir::Value position(const Site& site, int axis, std::int64_t offset);

  ir::Value offset_of(const Instruction& access, const Site& site, ir::Value dynamic);
  ir::Value pointer(std::size_t array);
  ir::Number scalar(const Instruction& it);
  ir::Value checked(const node::Check& check, ir::Value given);

  const Program& program_;
  const Schedule& schedule_;
  const std::vector<BufferRef>& buffers_;
  std::optional<ir::Value> steps_;
  std::optional<ir::Value> status_;
  /// A GPU's item reports one error at most, since the status word lies in the host's memory and
  /// each further step would wait for it.
  std::optional<ir::Value> has_reported_;
  std::map<std::int64_t, ir::Value> sizes_;
  std::map<int, Divisor> extents_;
  std::map<std::size_t, ir::Value> pointers_;
  std::map<const Instruction*, std::vector<ir::Value>> scalars_;
};

// The two emitters.
void write_for_gpu(const Program& program, const Schedule& schedule, const Target& target,
                   StencilWriter& out);
void write_for_cpu(const Program& program, const Schedule& schedule, StencilWriter& out);

}  // namespace weft::detail::stencil
