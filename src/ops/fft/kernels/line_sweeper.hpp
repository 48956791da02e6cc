// Loops over the points of a line, and the buffer through which one loop passes them to the next.
#pragma once

#include "loops/step_writer.hpp"
#include "ops/fft/kernels/butterfly.hpp"
#include "ops/fft/kernels/chain.hpp"

namespace weft::detail {

/// One iteration of a sweep: `index` is `block * run + offset`, and lies in `[low, high]`.
struct SweepStep {
  ir::Value index;
  ir::Value block;
  ir::Value offset;
  std::int64_t low;
  std::int64_t high;
  /// False in an item that only repeats another's work, and so must store nothing.
  std::optional<ir::Value> is_active = {};
};

/// A loop whose iterations are independent. It reads only what the sweep before it put.
struct LineSweep {
  std::int64_t count;
  std::int64_t run;  ///< divides `count`
  /// The places in the buffer that an iteration reads, if any.
  std::function<std::vector<ir::Value>(const SweepStep&)> places;
  std::function<void(const SweepStep&, const std::vector<Phasor>&)> body;
};

/// On a GPU the items of a line share each sweep, and the buffer is in local memory. On the CPU a
/// sweep is a vector loop between two buffers in scratch memory.
class LineSweeper {
 public:
  virtual ~LineSweeper() = default;

  /// Writes the kernel's work, given the work of one line, and adds the launch. The flag is false
  /// for a line that only repeats the last one.
  virtual void for_each_line(std::int64_t lines,
                             const std::function<void(ir::Value, ir::Value)>& body) = 0;
  virtual void run(const LineSweep& sweep) = 0;
  /// The places go up to the schedule's `size`, with its gaps.
  virtual void put(const SweepStep& step, ir::Value place, Phasor value) = 0;
};

std::unique_ptr<LineSweeper> make_line_sweeper(StepWriter& out, const ChainSchedule& schedule,
                                               Type real, const Target& target, Plan& plan);

/// Divides a number that is not negative by a constant. Unsigned division takes fewer instructions.
ir::Value unsigned_quotient(ir::Value number, std::int64_t divisor);

}  // namespace weft::detail
