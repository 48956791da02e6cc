// How the kernel of a small matrix problem shares its work, apart from its arithmetic.
//
// A task is one matrix, with some of its right-hand sides. On a GPU, a few neighbouring items share
// a task, and each holds some of its rows in registers. On the CPU, each vector lane is an item
// that has a task to itself. Either way, elements pass to and from memory through a tile in local
// memory, so that the accesses to memory are contiguous.
#pragma once

#include "loops/element_memory.hpp"
#include "ops/linalg/kernels/bad_matrices.hpp"

namespace weft::detail {

/// The elements of one column that an item holds, by its own numbering of rows.
using HeldColumn = std::vector<ir::Number>;

class SmallWriter : public StepWriter {
 public:
  /// The buffers have the shape (matrices, rows, columns), and the first is square. `sides` is the
  /// number of right-hand sides, if any. A tile has at least `min_width` columns.
  SmallWriter(const std::string& name, const std::vector<BufferRef>& buffers, std::int64_t sides,
              int min_width, const Target& target);

  /// Elements that an item keeps from one call of `for_tasks` to the next.
  class Registers {
   public:
    Registers(SmallWriter& out, const std::string& name, Type type, int count);

    ir::Number get(ir::Term slot) const;
    void set(ir::Term slot, const ir::Number& value) const;
    /// A column takes one slot for each held row.
    HeldColumn column(ir::Term number = 0) const;
    void set_column(const HeldColumn& values, ir::Term number = 0) const;

   private:
    ir::Value place_of(ir::Term slot) const;

    SmallWriter* out_;
    Type type_;
    std::vector<ir::Value> parts_;
  };

  /// Elements in memory, with any strides.
  struct Matrices {
    ElementMemory memory;
    std::array<ir::Value, 3> strides;
    bool is_row_major;
  };
  Matrices matrices(const std::string& name, const BufferRef& buffer, ir::Passing passing);

  int size() const { return size_; }
  int held_rows() const { return shape_.held_rows; }
  /// The right-hand sides in a tile.
  int tile_sides() const { return shape_.tile_sides; }

  /// Writes the kernel, whose `body` does the tasks of one tile.
  void write(const Body& body, Plan& plan);
  /// Once it is set, `write` reports the first matrix that `mark_bad` is given.
  void check_with(std::uint64_t label, std::int64_t count, Plan& plan);

  // These are called outside `for_tasks`.

  /// Runs the body in each item. It must have no loop or branch, or the CPU cannot vectorise it.
  void for_tasks(const Body& body);
  /// Runs the body for each tile of the task's right-hand sides, with its number.
  void for_side_tiles(const LoopBody& body);
  /// Copies the matrices or, if `side_tile` is given, that tile of the sides into the tile.
  void load_tile(const Matrices& from, std::optional<ir::Value> side_tile = {});
  void store_tile(const Matrices& to, int width, std::optional<ir::Value> side_tile = {});
  /// Waits until the items of each task have done with the tile.
  void await_task();
  /// A loop over columns in which a column of `Registers` is chosen only through `set_slot`.
  void for_columns(const LoopBody& body);
  /// A loop up to `end`, which is at most `size`. Its counter may index `Registers`.
  void for_steps(ir::Term end, const LoopBody& body);
  /// Within `for_columns` and `for_tasks`, sets the elements that `registers` has for that column.
  void set_slot(const Registers& registers, ir::Value column, const HeldColumn& values);

  // These are called inside `for_tasks`.

  /// The number of a held row. The last ones of an item may be beyond the matrix.
  ir::Value row(ir::Term held);
  ir::Value is_row(ir::Term held);
  /// This item's place among those of its task, and that of the item which holds a row.
  ir::Value place();
  ir::Value holder_of(ir::Value row_number) { return row_number % shape_.task_items; }
  ir::Value matrix() { return matrix_of(task_); }
  /// The number of a side in a tile, which is that of the last side if it is beyond them.
  ir::Value side(ir::Value side_tile, ir::Value column);
  /// Whether this item writes what its task computes once.
  ir::Value is_writer();
  void mark_bad(ir::Value is_bad);

  /// A row beyond the matrix reads as the last one.
  ir::Number tile_at(ir::Value row_number, ir::Value column);
  void set_tile(int held, ir::Value row_number, ir::Value column, const ir::Number& value);

  /// The value that the item at this place of the task has.
  ir::Number from_item(const ir::Number& value, ir::Value item_place);
  /// Combines the elements of a column over all the items of the task.
  ir::Number over_rows(Op op, HeldColumn values);

 private:
  struct TaskShape {
    int task_items;  ///< a power of two
    int held_rows;
    int tile_sides;
    int pitch;      ///< the elements between two rows of a tile, on a GPU
    int task_step;  ///< and between two tasks
    int tile_tasks;
    std::int64_t parts;       ///< the tasks of each matrix
    std::int64_t side_tiles;  ///< of each task
  };
  static TaskShape shape_for(const Layout& matrices, std::int64_t sides, int min_width,
                             const Target& target);
  SmallWriter(const std::string& name, const std::vector<BufferRef>& buffers, std::int64_t sides,
              const TaskShape& shape, const Target& target);

  ir::Value small(ir::Term number);
  ir::Value task_number(ir::Value task) { return first_task_ + as_index(task); }
  ir::Value matrix_of(ir::Value task);
  ir::Value side_of(ir::Value task, ir::Value side_tile, ir::Value column);
  ir::Value in_tile(ir::Value task, ir::Value row_number, ir::Value column);
  /// Gives each element's place in the tile and in memory, and whether it exists.
  void for_elements(const Matrices& matrices, int width, std::optional<ir::Value> side_tile,
                    const std::function<void(ir::Value, ir::Value, ir::Value)>& visit);

  bool on_gpu_;
  int size_;
  std::int64_t count_, sides_;
  TaskShape shape_;
  ir::NumberStore tile_;
  ir::Value tasks_, last_side_;
  std::optional<Divisor> parts_;
  ir::Value first_task_;  ///< of the tile
  ir::Value task_;        ///< this item's, within the tile

  std::optional<BadMatrices> bad_;
};

}  // namespace weft::detail
