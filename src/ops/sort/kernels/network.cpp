// The entries that sorting networks compare.
#include "ops/sort/kernels/network.hpp"

namespace weft::detail {
namespace {

using ir::Value;

NetworkEntry words_of_key(Value key) {
  if (key.type() == Type::u32) return {key};
  return {key.builder->convert(key >> 32, Type::u32), key.builder->convert(key, Type::u32)};
}

/// The first word, or the first two as one number.
Value leading_words(const NetworkEntry& entry) {
  if (entry.size() == 1) return entry[0];
  ir::Builder& out = *entry[0].builder;
  return out.convert(entry[0], Type::u64) << 32 | out.convert(entry[1], Type::u64);
}

}  // namespace

Value precedes(const NetworkEntry& a, const NetworkEntry& b) {
  const Value left = leading_words(a), right = leading_words(b);
  return a.size() < 3 ? left < right : (left < right) | (ir::equal(left, right) & (a[2] < b[2]));
}

NetworkEntry either(Value condition, NetworkEntry if_true, const NetworkEntry& if_false) {
  for (std::size_t word = 0; word < if_true.size(); ++word)
    if_true[word] = ir::select(condition, if_true[word], if_false[word]);
  return if_true;
}

void put_in_order(NetworkEntry& low, NetworkEntry& high) {
  const NetworkEntry a = low, b = high;
  if (a.size() == 1) {
    low = {ir::minimum(a[0], b[0])};
    high = {ir::maximum(a[0], b[0])};
  } else {
    low = either(precedes(b, a), b, a);
    high = either(precedes(b, a), a, b);
  }
}

int EntryFormat::words() const {
  const int size = size_of(task_.type);
  return size < 4 ? 1 : size / 4 + (has_positions() ? 1 : 0);
}

NetworkEntry EntryFormat::encode(Value element, Value position) const {
  const Value key = ordered_key(task_, element), tag = key.builder->convert(position, Type::u32);
  if (size_of(task_.type) < 4) return {key * (1 << 16) + tag};
  if (!has_positions()) return words_of_key(is_floating() ? with_ties_apart(key, tag) : key);
  NetworkEntry entry = words_of_key(key);
  entry.push_back(tag);
  return entry;
}

std::uint64_t EntryFormat::first_nan() const {
  return task_.sort.descending ? 0 : task_.last_key() - (2 * max_network_length - 1);
}

// Only zeros and NaNs can tie and still differ. All NaNs share one key, which leaves enough unused
// keys to give each zero and each NaN its own, by its position. Keys after zero move up for that.
Value EntryFormat::with_ties_apart(Value key, Value position) const {
  const bool descending = task_.sort.descending;
  const std::uint64_t zero = descending ? sign() - 1 : sign();
  const Value tag = key.builder->convert(position, key.type());
  const Value number = ir::select(ir::equal(key, zero), tag + sign(),
                                  ir::select(key > zero, key + 2 * max_network_length, key));
  return ir::select(ir::equal(key, descending ? 0 : task_.last_key()), tag + first_nan(), number);
}

Value EntryFormat::result(const NetworkEntry& words, const KeyReader& source,
                          Value row_start) const {
  ir::Builder& out = *row_start.builder;
  const auto index = [&] {
    return row_start + out.convert(words.back() & (max_network_length - 1), row_start.type());
  };
  if (task_.sort.gives_positions)
    return out.convert(source.position(index(), row_start), Type::u64);
  if (has_positions()) return source.element(index());
  const Value whole = leading_words(words);
  const std::uint64_t reversal = task_.sort.descending ? task_.last_key() : 0;
  if (!is_floating()) return whole ^ (reversal ^ (is_signed(task_.type) ? sign() : 0));
  const Value key = ir::select(whole >= sign(), whole - 2 * max_network_length, whole) ^ reversal;
  const Value element = out.variable("element", ir::select(key >= sign(), key ^ sign(), -key));
  out.when((whole - sign() < max_network_length) | (whole - first_nan() < max_network_length),
           [&] { out.assign(element, source.element(index())); });
  return out.read(element);
}

}  // namespace weft::detail
