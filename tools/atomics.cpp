// Checks atomics. AMD hardware supports some of them only in the card's own memory, and silently
// drops them elsewhere, so each operation is tested in each kind of memory.
#include <algorithm>

#include "expect.hpp"
#include "stages.hpp"
#include "support/text.hpp"

namespace weft::check {
namespace {

enum Cell : std::uint8_t { total, least, greatest, exchanged, claimed, claims, cell_count };

/// Each operation has one cell. Every item applies each operation with its own number, from 1 up.
template <class T>
void atomics(Memory memory, const char* type) {
  constexpr int items = 1000;
  std::vector<T> start(cell_count);
  start[least] = items + 1;
  Array<T> cells = array(start, {default_device(), memory});
  Array<T> displaced = empty<T>({items});
  kernel([](Item it, Ref<T> x, Ref<T> old) {
    const Val<T> number = cast<T>(it.index(0) + 1);
    atomic_add(x(+total), number);
    atomic_min(x(+least), number);
    atomic_max(x(+greatest), number);
    old(it.index(0)) = atomic_exchange(x(+exchanged), number);
    atomic_add(x(+claims), cast<T>(atomic_compare_exchange(x(+claimed), 0, number) == 0));
  }).launch({items}, cells, displaced);

  const std::vector<T> found = cells.to_vector();
  const auto compare = [&](const char* operation, double value, double expected) {
    if (value == expected) return;
    throw Error(
        detail::text("{} of {} gave {}, and should give {}", operation, type, value, expected));
  };
  compare("atomic_add", found[total], 0.5 * items * (items + 1));
  compare("atomic_min", found[least], 1);
  compare("atomic_max", found[greatest], items);
  compare("the count of successes in atomic_compare_exchange", found[claims], 1);
  // The exchanges must have returned each number once, except the one that is left in the cell.
  std::vector<T> numbers = displaced.to_vector();
  numbers.push_back(found[exchanged]);
  std::ranges::sort(numbers);
  for (int i = 0; i <= items; ++i) compare("atomic_exchange", numbers[i], i);
}

}  // namespace

void integer_atomics(Memory memory) {
  atomics<std::int32_t>(memory, "int32");
  atomics<std::int64_t>(memory, "int64");
}

void floating_atomics(Memory memory) {
  atomics<float>(memory, "float");
  atomics<double>(memory, "double");
}

}  // namespace weft::check
