// Emits the code around a user's kernel body: its parameters, each item's indices, and the
// reporting of faults and prints.
#pragma once

#include <map>

#include "codegen/number.hpp"
#include "kernel/form.hpp"
#include "loops/step_writer.hpp"

namespace weft::detail {

class KernelFrame : public ir::Builder {
 public:
  KernelFrame(const KernelForm& form, const Target& target);

  const KernelForm& form() const { return form_; }
  const Target& target() const { return target_; }
  /// The type of offsets: i32 where that is safe and faster.
  Type index_type() const { return index_type_for(form_.narrow, target_); }
  int subgroup_width() const { return target_.subgroup_width; }

  /// Emits `body` inside the loops or the guard that give each item its indices.
  LoweredKernel around(const Body& body);

  ir::Value supplied(const char* name, Supply supply, Type type,
                     ir::Passing passing = ir::Passing::value);
  ir::Value position(Position what, std::int64_t axis);
  ir::Value is_in_range();
  ir::Value flat_index();
  void note_write(int argument) { result_.writes[argument] = true; }
  /// The kernel is refused unless the whole group comes here with the same index.
  void note_copied_tile(ir::Value index);

  /// Declares a variable of the item, which each later fault sets.
  ir::Value flag_faults();
  /// The number by which a fault names the argument.
  int fault_number(int argument);
  void report_fault(int array, ir::Value axis, ir::Value index);
  void report_fault(const std::string& message);
  void print(std::string_view format, const std::vector<ir::Number>& values);

 private:
  using Of = Supply::Of;

  /// Splits a row-major index into the steps along the first `count` axes.
  void unravel(ir::Value flat, int count);
  void store_fault(ir::Value fault);
  void sweep_on_host(const Body& body);
  void with_fault_lanes(int count, const Body& body);
  ir::Value pinned_words(const char* name, Of of) {
    return supplied(name, {of}, Type::u64, ir::Passing::write_pointer);
  }
  ir::Value local_index(int axis);
  void refuse_differing_copies() const;

  const KernelForm& form_;
  const Target& target_;
  LoweredKernel result_;
  std::map<Supply, ir::Value> supplied_;
  std::vector<ir::Value> steps_;
  std::vector<ir::Id> copied_tiles_;
  // On the CPU a lane notes its fault in an array, as a store to one shared word would not
  // vectorise.
  std::optional<ir::Value> faults_;
  ir::Value lane_;
  std::optional<ir::Value> has_faulted_;
};

}  // namespace weft::detail
