// The first byte picks an element type. The rest is a Matrix Market file, perhaps in gzip. It is
// refused, or gives entries inside its shape that survive other line endings and a round trip.
#include <cstring>

#include "fuzzing.hpp"
#include "io/matrix_market.hpp"

namespace fuzzing {
namespace {

MarketEntries entries_in(std::string_view contents, Type type) {
  return read_market(MemoryFile(contents).path(), type);
}

/// Of complex doubles.
std::string general_file(const MarketEntries& entries) {
  std::string file = text("%%MatrixMarket matrix coordinate complex general\n{} {} {}\n",
                          entries.shape[0], entries.shape[1], entries.rows.size());
  for (std::size_t i = 0; i < entries.rows.size(); ++i) {
    double parts[2];
    std::memcpy(parts, &entries.values.at(i * sizeof parts), sizeof parts);
    file += text("{} {} {} {}\n", entries.rows[i] + 1, entries.columns[i] + 1, parts[0], parts[1]);
  }
  return file;
}

}  // namespace

void try_input(std::string_view input) {
  if (input.empty()) return;
  const auto type = static_cast<Type>((input[0] & 0xff) % type_count);
  const std::string contents(input.substr(1));
  MarketEntries entries;
  try {
    entries = entries_in(contents, type);
  } catch (const IoError& error) {
    return require_readable(error);
  }
  const std::size_t count = entries.rows.size();
  require(entries.columns.size() == count && entries.values.size() == count * size_of(type),
          "each entry has a row, a column and a value");
  for (std::size_t i = 0; i < count; ++i) {
    require(entries.rows[i] >= 0 && entries.rows[i] < entries.shape[0] && entries.columns[i] >= 0 &&
                entries.columns[i] < entries.shape[1],
            "an entry is inside the shape");
  }
  const MarketEntries other = contents.starts_with("\x1f\x8b")
                                  ? entries
                                  : entries_in(replace_all(contents, "\n", "\r\n"), type);
  require(other.rows == entries.rows && other.columns == entries.columns &&
              other.values == entries.values,
          "line endings make no difference");
  const std::string written = general_file(entries_in(contents, Type::c128));
  require(general_file(entries_in(written, Type::c128)) == written, "a round trip changes nothing");
}

}  // namespace fuzzing
