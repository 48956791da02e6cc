// Writes the code that publishes and awaits the totals of a single-pass scan.
#include "loops/gpu/look_back.hpp"

namespace weft::detail {

using ir::Number;
using ir::Value;

constexpr std::uint64_t payload_bits = 0xffffffff;

LookBackTable::LookBackTable(NestWriter& out, Type type, std::int64_t entries, Plan& plan)
    : out_(out), type_(type), words_per_entry_(ir::parts_of(type) * (align_of(type) == 8 ? 2 : 1)) {
  Slot slot = out.nest().main_write().slot;  // never touched, if there are no entries
  if (entries > 0) {
    slot = plan.add_temporary(8 * (1 + entries * words_per_entry_));
    out.clear_first(slot);
  }
  words_ = out.bound("board", Type::u64, ir::Passing::write_pointer, slot, 0);
}

Value LookBackTable::take_tile(Value tiles) {
  const Value chosen = out_.array("chosen", out_.index_type(), 1), first = out_.index(0);
  out_.when(ir::equal(out_.item_index(), 0), [&] {
    out_.store(chosen, first, first);
    out_.when(tiles > 1, [&] {
      const Value one = out_.constant(Type::u64, 1);
      out_.store(chosen, first,
                 out_.as_index(out_.atomic(ir::AtomicKind::add, words_, first, {one})));
    });
  });
  out_.barrier();
  return out_.named("tile", out_.load(chosen, first));
}

void LookBackTable::publish(Value entry, Value tag, const Number& total) {
  Value at = entry * words_per_entry_;
  for (const Value& part : ir::memory_parts(total)) {
    const Value bits = out_.convert(out_.bitcast(part, unit()), Type::u64);
    for (int shift = 0; shift < 8 * size_of(unit()); shift += 32) {
      out_.atomic(ir::AtomicKind::exchange, words_, at = at + 1,
                  {(bits >> shift & payload_bits) | out_.convert(tag, Type::u64) << 32});
    }
  }
}

Number LookBackTable::await(Value entry, Value tag) {
  std::vector<Value> words(words_per_entry_);
  for (Value& word : words) word = out_.variable("word", out_.constant(Type::u64, 0));
  out_.forever([&] {
    Value is_ready = out_.constant(Type::b8, true);
    for (std::size_t i = 0; i < words.size(); ++i) {
      const Value word =
          out_.atomic(ir::AtomicKind::load, words_, entry * words.size() + (i + 1), {});
      out_.assign(words[i], word);
      is_ready =
          is_ready & ir::equal(out_.convert(word >> 32, Type::u32), out_.convert(tag, Type::u32));
    }
    out_.when(is_ready, [&] { out_.jump(true); });
  });
  std::vector<Value> parts;
  for (std::size_t i = 0; i < words.size(); ++i) {
    Value bits = out_.read(words[i]) & payload_bits;
    if (size_of(unit()) == 8) bits = bits | out_.read(words[++i]) << 32;
    parts.push_back(out_.bitcast(out_.convert(bits, unit()), ir::memory_type(type_)));
  }
  return ir::from_memory(type_, parts);
}

}  // namespace weft::detail
