// Keeps the first bad matrix and the number of finished groups in one atomic word.
#include "ops/linalg/kernels/bad_matrices.hpp"

#include <bit>

#include "codegen/bounds.hpp"
#include "core/reports.hpp"

namespace weft::detail {

using ir::Value;

BadMatrices::BadMatrices(StepWriter& out, std::int64_t count, std::uint64_t label,
                         std::int64_t replica_count, Plan& plan)
    : out_(&out) {
  const Slot word = plan.add_temporary(sizeof(std::uint64_t));
  out.clear_first(word);
  const std::uint64_t name = label << fault_label_shift | std::uint64_t{message_array_number}
                                                              << fault_array_shift;
  word_ = out.bound("tally", Type::u64, ir::Passing::write_pointer, word, 0);
  shift_ = out.number("shift", 0, Type::u64);
  count_ = out.number("count", count, Type::u64);
  replica_count_ = out.number("replica_count", replica_count, Type::u64);
  label_ = out.number("label", static_cast<std::int64_t>(name), Type::u64);
  plan.checks = true;
}

void BadMatrices::mark(Value matrix) const {
  StepWriter& out = *out_;
  const Value own = count_ - out.convert(matrix, Type::u64);
  const Value word =
      out.variable("word", out.atomic(ir::AtomicKind::load, word_, out.index(0), {}));
  out.forever([&] {
    const Value seen = out.read(word), known = seen >> shift_;
    out.when(known >= own, [&] { out.jump(true); });
    out.assign(word, out.atomic(ir::AtomicKind::compare_exchange, word_, out.index(0),
                                {seen + ((own - known) << shift_), seen}));
  });
}

// The host may read the status at any time, so nothing is stored there before all groups are done.
void BadMatrices::finish_group(std::int64_t groups) const {
  StepWriter& out = *out_;
  out.set(shift_, std::bit_width(static_cast<std::uint64_t>(groups)));
  const Value status =
      out.bound("status", Type::u64, ir::Passing::write_pointer, {Slot::Role::status}, 0);
  const Value last = out.number("last_group", groups - 1, Type::u64);
  const auto finish = [&] {
    const Value word =
        out.atomic(ir::AtomicKind::add, word_, out.index(0), {out.constant(Type::u64, 1)});
    const Value known = word >> shift_;
    out.when((known > 0) & ir::equal(word - (known << shift_), last), [&] {
      const Value first = out.convert((count_ - known) % replica_count_, Type::i64);
      ir::store_first_fault(status, label_ | ir::fault_index_bits(first + 1));
    });
  };
  if (out.kernel().group_size > 1) out.when(ir::equal(out.item_index(), 0), finish);
  else finish();
}

}  // namespace weft::detail
