// The table of interned field lists, which give struct types their identity.
#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <vector>

#include "support/fork.hpp"
#include "support/integers.hpp"
#include "support/text.hpp"
#include "weft/core/element_type.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

using FieldList = std::vector<std::pair<int, Type>>;

struct FieldLists {
  Mutex mutex;
  std::map<FieldList, std::uint32_t> numbers;
  /// By number. Number 0 stands for unsigned words, and is not stored.
  std::vector<const FieldList*> lists{nullptr};
};

FieldLists& field_lists() {
  return immortal([] { return new FieldLists; });
}

Type word_of(Type record) { return integer_type(false, align_of(record)); }

}  // namespace

Type record_type(Type words, std::span<const RecordField> fields) {
  const auto is_word = [&](const RecordField& field) { return field.type == word_of(words); };
  if (std::ranges::count_if(fields, is_word) == size_of(words) / align_of(words)) return words;
  FieldList list;
  for (const auto& [offset, type] : fields) list.emplace_back(offset, type);

  FieldLists& table = field_lists();
  const std::lock_guard lock(table.mutex);
  auto entry = table.numbers.find(list);
  if (entry == table.numbers.end()) {
    constexpr auto max_lists = std::numeric_limits<std::uint32_t>::max() >> field_list_shift;
    if (table.lists.size() > max_lists)
      throw Unsupported(text("A program may use at most {} different struct elements.", max_lists));
    table.lists.emplace_back();
    entry = table.numbers.emplace(std::move(list), table.lists.size() - 1).first;
    table.lists.back() = &entry->first;
  }
  return static_cast<Type>(static_cast<std::uint32_t>(words) | entry->second << field_list_shift);
}

Type record_of(std::span<const Type> numbers) {
  RecordFields fields;
  int size = 0;
  int alignment = 1;
  for (const Type number : numbers) {
    size = static_cast<int>(round_up(size, align_of(number)));
    fields.push_back({size, number});
    size += size_of(number);
    alignment = std::max(alignment, align_of(number));
  }
  return record_type(record_type(static_cast<int>(round_up(size, alignment)), alignment), fields);
}

RecordFields fields_of(Type type) {
  RecordFields fields;
  if (!is_record(type)) {
    fields.push_back({0, type});
  } else if (type == without_fields(type)) {
    for (int offset = 0; offset < size_of(type); offset += align_of(type))
      fields.push_back({offset, word_of(type)});
  } else {
    FieldLists& table = field_lists();
    const std::lock_guard lock(table.mutex);
    const FieldList& list = *table.lists.at(static_cast<std::uint32_t>(type) >> field_list_shift);
    for (const auto& [offset, number] : list) fields.push_back({offset, number});
  }
  return fields;
}

}  // namespace weft::detail
