// Lists the entries that the command line names, and draws one.
#include <algorithm>
#include <filesystem>
#include <iostream>

#include "io/limits.hpp"
#include "io/number_text.hpp"
#include "io/picture/picture.hpp"
#include "io/transfer.hpp"
#include "lines.hpp"
#include "selection.hpp"
#include "show.hpp"
#include "weft/detail/elements.hpp"

namespace weft::show {
namespace {

using namespace detail;

/// As in NumPy, an array with more elements is too long to print whole.
constexpr std::int64_t max_printed_elements = 1000;
/// A longer text is cut short, unless it was asked for by name.
constexpr std::size_t max_listed_text_bytes = 200;

/// An entry holds arrays, or a text, or cannot be read.
struct Listed {
  std::string name;
  std::vector<Selection> arrays{};
  std::optional<std::string> text{};
  std::string failure{};
};

/// The listing already names the file, the entry and the other entries.
std::string cause_in(const std::string& message, const EntryReader& file) {
  std::string cause = replace_all(message, " " + list_entries(file), "");
  const std::string path = text("\"{}\"", file.path());
  if (const std::size_t at = cause.find(path); at != std::string::npos) {
    const std::string rest = cause.substr(at + path.size());
    if (rest.starts_with(": ")) cause = rest.substr(2);
    else if (rest.starts_with(" is ")) cause = "it" + rest;
  }
  return "cannot be read: " + cause;
}

Listed inspect_entry(EntryReader& file, const std::string& name, bool is_named) try {
  if (std::optional<std::string> content = file.text(name)) {
    if (is_named || content->size() <= max_listed_text_bytes)
      return {.name = name, .text = content};
    std::size_t end = max_listed_text_bytes;
    while (end > 0 && ((*content)[end] & 0xc0) == 0x80) --end;  // within a character of UTF-8
    return {.name = name,
            .text = text("{}... ({} in all)", content->substr(0, end), byte_text(content->size()))};
  }
  const auto [dtype, shape] = file.describe(name);
  return {.name = name, .arrays = selections_of(name, dtype, shape)};
} catch (const Error& error) {
  return {.name = name, .failure = cause_in(error.what(), file)};
}

/// Whether `name` is `wanted` itself, a member of that group, or a field of those structs.
bool is_within(const std::string& name, const std::string& wanted) {
  return name == wanted || name.starts_with(wanted + "/") || name.starts_with(wanted + ".");
}

/// `wanted` has no subscripts.
std::vector<Listed> entries_within(EntryReader& file, std::string wanted) {
  const std::vector<std::string>& names = file.names();
  if (std::ranges::count(names, wanted) > 0) return {inspect_entry(file, wanted, true)};
  wanted.erase(0, wanted.find_first_not_of('/'));
  if (wanted.ends_with('/')) wanted.pop_back();
  std::vector<Listed> found;
  for (const std::string& name : names) {
    if (wanted.empty() || name == wanted || name.starts_with(wanted + "/")) {
      found.push_back(inspect_entry(file, name, name == wanted));
    } else if (wanted.starts_with(name + ".") || names.size() == 1) {
      Listed entry = inspect_entry(file, name, false);
      // The fields of a file's only entry need no prefix.
      std::erase_if(entry.arrays, [&](const Selection& field) {
        return !is_within(field.name, wanted) &&
               !is_within(field.name, text("{}.{}", name, wanted));
      });
      if (!entry.arrays.empty()) found.push_back(std::move(entry));
    }
  }
  return found;
}

std::vector<Listed> entries_named(EntryReader& file, const std::string& wanted) {
  std::vector<Listed> found = entries_within(file, wanted);
  if (!found.empty() || wanted.empty()) return found;
  const std::size_t bracket = wanted.ends_with(']') ? wanted.rfind('[') : std::string::npos;
  if (bracket != std::string::npos) found = entries_within(file, wanted.substr(0, bracket));
  if (found.empty()) refuse_missing(file, wanted.substr(0, bracket));
  for (Listed& entry : found) {
    for (Selection& array : entry.arrays)
      array.select(wanted.substr(bracket + 1, wanted.size() - bracket - 2));
  }
  return found;
}

Table::Heading heading_of(const Selection& array) {
  return {array.label(), to_string(array.shape()), name_of(array.type)};
}
Table::Heading heading_of(const Listed& entry) {
  return {entry.name, "", entry.text ? "text" : ""};
}

/// An HDF5 file can declare a vast array and store almost none of it. Reading all its fill values
/// could take days.
bool is_mostly_unwritten(const EntryReader& file, const Selection& array) {
  constexpr std::uint64_t always_read = 1 << 28;
  const std::uint64_t count = count_of(array.extents);
  return count > always_read &&
         count / max_compression_ratio > std::filesystem::file_size(file.path());
}

void print_arrays(EntryReader& file, const std::vector<Selection>& arrays, const Table& table,
                  bool with_elements) {
  if (std::ranges::any_of(arrays,
                          [&](const Selection& one) { return is_mostly_unwritten(file, one); })) {
    for (const Selection& array : arrays)
      table.print(heading_of(array), "far larger than the file; name a slice to see its range");
    return;
  }
  const std::vector<Contents> contents = read_selections(file, arrays, max_printed_elements);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Selection& array = arrays[i];
    const bool is_number = array.shape().empty();
    table.print(heading_of(array), is_number ? scalar_word(array.type, contents[i].elements.data())
                                             : summary_text(contents[i].summary, array.type));
    if (with_elements && !is_number && !contents[i].elements.empty())
      std::cout << to_text(contents[i].values(array)) << '\n';
  }
}

/// Returns false if reading an array failed part of the way. Such an entry loses its arrays.
bool print_entries(EntryReader& file, std::vector<Listed>& entries, bool with_elements) {
  Table table;
  for (const Listed& entry : entries) {
    table.make_room(heading_of(entry));
    for (const Selection& array : entry.arrays) table.make_room(heading_of(array));
  }
  bool is_sound = true;
  for (Listed& entry : entries) {
    try {
      if (!entry.arrays.empty()) print_arrays(file, entry.arrays, table, with_elements);
    } catch (const Error& error) {
      entry = {.name = entry.name, .failure = cause_in(error.what(), file)};
      is_sound = false;
    }
    if (entry.arrays.empty()) table.print(heading_of(entry), entry.text.value_or(entry.failure));
  }
  return is_sound;
}

/// The first of the largest arrays, but a matrix before any vector.
const Selection* best_to_draw(const EntryReader& file, const std::vector<Listed>& entries) {
  const auto merit = [](const Selection* array) {
    const Shape shape = array != nullptr ? array->shape() : Shape{0};
    return std::pair(count_of(shape) > 0 && shape.rank() >= 2, count_of(shape));
  };
  const Selection* best = nullptr;
  for (const Listed& entry : entries) {
    for (const Selection& array : entry.arrays)
      if (merit(&array) > merit(best) && !is_mostly_unwritten(file, array)) best = &array;
  }
  return best;
}

/// Takes index 0 of the leading axes, until what is left is a picture.
Selection first_picture(Selection array) {
  for (int axis = 0; axis < array.whole.rank() && array.shape().rank() > 2; ++axis)
    if (array.extents[axis] == 1) array.select_first(axis);
  for (int axis = 0; array.shape().rank() > 2; ++axis) {
    // A stack of small matrices is more likely than a photograph four pixels wide.
    const Shape shape = array.shape();
    if (has_colour_axis(shape) && shape[0] > 4 && shape[1] > 4 && !is_complex(array.type)) break;
    array.select_first(axis);
  }
  return array;
}

void draw_best(EntryReader& file, const std::vector<Listed>& entries, const Options& options) {
  const Selection* best = best_to_draw(file, entries);
  if (best == nullptr)
    throw IoError(text("cannot draw \"{}\": the list above has no array with a range or a value.",
                       options.output));
  const Selection picture = first_picture(*best);
  const Contents contents = std::move(read_selections(file, {&picture, 1}, INT64_MAX)[0]);
  draw_picture(options.output, contents.values(picture), options.picture());
  std::cout << printable(text("drew {}{}{} in {}",
                              is_complex(picture.type) ? "the magnitude of " : "", picture.label(),
                              has_colour_axis(picture.shape()) ? " as colours" : "",
                              options.output))
            << '\n';
}

}  // namespace

int show_entries(EntryReader& file, const Options& options) {
  std::vector<Listed> entries = entries_named(file, options.name);
  if (entries.empty()) std::cout << "the file has no entries\n";
  const bool prints_elements =
      !options.name.empty() && options.output.empty() && entries.size() == 1;
  const bool is_sound = print_entries(file, entries, prints_elements);
  if (!options.output.empty()) draw_best(file, entries, options);
  const auto has_failed = [](const Listed& entry) { return !entry.failure.empty(); };
  return is_sound && (entries.empty() || !std::ranges::all_of(entries, has_failed)) ? 0 : 1;
}

}  // namespace weft::show
