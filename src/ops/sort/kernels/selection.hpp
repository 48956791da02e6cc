// Selects the elements that a sort would put first, by finding the last one's key digit by digit.
// Each row is cut into tiles, a group for each. Selected elements keep their order, which is what
// makes the result stable.
#pragma once

#include <memory>

#include "ops/sort/kernels/task.hpp"

namespace weft::detail {

/// Where the selected elements end. A key is taken if its leading bits are below `prefix`, or if
/// they equal it and it is among the first `ties` such keys.
struct Cut {
  ir::Value prefix;
  ir::Value shift;  ///< how many bits of a key follow the leading ones
  ir::Value ties;

  ir::Value is_below(ir::Value key) const { return (key >> shift) < prefix; }
  ir::Value is_tied(ir::Value key) const { return ir::equal(key >> shift, prefix); }
};

/// The variables of a search for the cut, which takes one digit at a time from the highest.
class CutSearch {
 public:
  /// `wanted` keys are to be taken. All counts have its type.
  CutSearch(ir::Builder& out, const SortTask& task, ir::Value wanted);

  /// Whether the tied keys are more than are wanted, so that the next digit matters.
  ir::Value is_open() const { return out_.read(is_open_); }
  ir::Value wanted() const { return out_.read(ties_); }
  /// Whether a key begins with the digits found so far, and its next digit if it does.
  ir::Value is_tied(ir::Value key) const { return next_digit(key) < digit_count; }
  ir::Value next_digit(ir::Value key) const;
  /// The last wanted key has this next digit. Of the tied keys, `below` have a lower one, and
  /// `equal` have the same.
  void narrow(ir::Value digit, ir::Value below, ir::Value equal) const;
  /// Valid once a digit is known.
  Cut cut() const { return {out_.read(prefix_), out_.read(shift_), out_.read(ties_)}; }

 private:
  ir::Builder& out_;
  ir::Value prefix_, shift_, ties_, is_open_;
};

/// A selection kernel, with its arguments and the tile of the present group.
class SelectionKernel {
 public:
  SelectionKernel(const char* name, const SortTask& whole, int items, std::int64_t max_tile,
                  Slot keys, const Target& target);

  /// Describes the launches that are added later. They select from rows of `length` into rows of
  /// `selected_length`. Gives the number of groups.
  std::int64_t rebind(const KeyRows& from, std::int64_t length, const KeyRows& to,
                      std::int64_t selected_length);
  /// Of the tile's element `at`.
  ir::Value key(ir::Value at) {
    return ordered_key(task, source_.element(start_ + out.as_index(at)));
  }
  /// Copies the tile's element `at` to a place in its row of the selected ones.
  void take(ir::Value at, ir::Value place);

  const SortTask& task;
  StepWriter out;
  ir::Value count;  ///< how many are wanted
  ir::Value tiles;  ///< in each row
  ir::Value row, tile;
  ir::Value size;  ///< of this tile

 private:
  std::int64_t max_tile_;
  KeyReader source_;
  ir::Value length_, selected_length_, keys_, positions_, row_start_, start_;
};

/// The stages of a selection across all the tiles of a row, which is one launch for each digit and
/// two more. A GPU's and the CPU's kernels differ only in how they carry out these steps.
class TileSelector {
 public:
  virtual ~TileSelector() = default;

  /// Narrows the search by the counts of each digit, which begin at `histograms[first]`.
  virtual void narrow(const CutSearch& search, ir::Value histograms, ir::Value first) = 0;
  /// Comes before the steps below.
  virtual void load() = 0;
  /// Adds the counts of the tile's next digits to a histogram.
  virtual void add_digits(const CutSearch& search, ir::Value histograms, ir::Value first) = 0;
  /// Calls `store`, once, with how many of the tile's keys are below the cut and tied with it.
  virtual void count(const Cut& cut, const std::function<void(ir::Value, ir::Value)>& store) = 0;
  /// Takes the tile's keys, given how many keys of earlier tiles are below the cut and tied with
  /// it.
  virtual void take(const Cut& cut, ir::Value below, ir::Value tied) = 0;

  /// The whole of the other kind of kernel, in which each tile selects `count` of its own elements,
  /// or all if it has fewer. It writes them from place `tile * count` on.
  virtual void select_in_tile() = 0;
};

struct SelectionShape {
  int items;
  std::int64_t tile;
  /// The largest count that tiles select by themselves.
  std::int64_t max_tile_count;
};

SelectionShape gpu_selection_shape(const SortTask& task, const Target& target);
SelectionShape cpu_selection_shape(const SortTask& task, const Target& target);
std::unique_ptr<TileSelector> gpu_selector(SelectionKernel& kernel, const SelectionShape& shape,
                                           const Target& target);
std::unique_ptr<TileSelector> cpu_selector(SelectionKernel& kernel, const SelectionShape& shape,
                                           const Target& target);

}  // namespace weft::detail
