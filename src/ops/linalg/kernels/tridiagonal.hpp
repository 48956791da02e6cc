// The kernels that solve a batch of tridiagonal systems, and how they address its elements.
//
// The CPU eliminates each system in order with partial pivoting, one system to a vector lane. A GPU
// first shares each system among many items, without pivoting, and fills the solution with NaN
// wherever that was not stable. Later kernels solve those systems again: a long one with a whole
// group, and whatever is left as the CPU does.
#pragma once

#include "ops/linalg/factorisation.hpp"
#include "ops/linalg/kernels/arithmetic.hpp"

namespace weft::detail {

/// Where the systems are in memory. Strides count elements, and are 0 where an array is broadcast.
struct TridiagonalSystems {
  /// `number` is no array. Its offset is a system's place in row-major order.
  enum Part : std::uint8_t { lower, diagonal, upper, side, solution, number };
  template <class T>
  using ByPart = std::array<T, number + 1>;
  struct Axis {
    std::int64_t extent;
    ByPart<std::int64_t> strides;
  };

  /// The buffers are in the order of the parts. Each has the rank of the last, or is 0-d.
  TridiagonalSystems(std::vector<BufferRef> all, int axis);

  Type type() const { return buffers[solution].layout.type; }
  /// Whether the rows of a solution are closer in memory than neighbouring solutions are.
  bool has_adjacent_rows() const;

  std::vector<BufferRef> buffers;
  Axis rows;
  std::vector<Axis> batch;  ///< merged where possible; there is at least one
  std::int64_t count = 1;
};

class TridiagonalWriter : public StepWriter {
 public:
  using Part = TridiagonalSystems::Part;
  using Offsets = TridiagonalSystems::ByPart<ir::Value>;
  using Numbers = std::vector<ir::Number>;

  TridiagonalWriter(const std::string& name, int group_size, const TridiagonalSystems& systems,
                    const Target& target);

  ir::Value rows() const { return rows_; }
  ir::Value count() const { return count_; }
  ir::Number element(double value);

  /// Where the first row of a system is. Systems are counted in the order of `batch`.
  Offsets offsets_of(ir::Value system) const;
  /// The same for the system that is `steps` further along the last batch axis.
  Offsets advanced(Offsets offsets, ir::Value steps) const;

  ir::Number get(Part part, const Offsets& system, ir::Value row);
  void put(const Offsets& system, ir::Value row, const ir::Number& value);
  /// These take a run of rows that starts at a multiple of its length, by vectors where they can.
  /// Rows beyond the last are read as some other row, and are not written.
  Numbers get_run(Part part, const Offsets& system, ir::Value first, int length);
  void put_run(const Offsets& system, ir::Value first, const Numbers& values);

 private:
  /// The elements in each access of a run.
  int vector_length(Part part, int run) const;
  ir::Value scalar_offset(Part part, const Offsets& system, ir::Value row) const;
  Offsets strides_of(const TridiagonalSystems::Axis& axis);

  TridiagonalSystems systems_;
  int parts_;
  ir::Value rows_, count_;
  /// For each buffer, its address, or else the parts of the number that is passed by value.
  std::vector<std::vector<ir::Value>> arguments_;
  Offsets row_strides_;
  std::vector<Offsets> batch_strides_;
  std::vector<Divisor> inner_extents_;  ///< of all batch axes but the first
};

/// On a GPU, it solves only the systems whose solution begins with NaN.
void schedule_pivoted_elimination(TridiagonalSystems systems, const MatrixCheck& check,
                                  const Target& target, Plan& plan);
/// For a GPU. The solution of a system that needs pivoting, or is nearly singular, is all NaN.
void schedule_partitioned_elimination(const TridiagonalSystems& systems, const Target& target,
                                      Plan& plan);
/// For a GPU, and only if the systems are few and long. It solves with pivoting those whose
/// solution begins with NaN, and leaves that NaN if they are nearly singular.
void schedule_long_elimination(const TridiagonalSystems& systems, const Target& target, Plan& plan);

}  // namespace weft::detail
