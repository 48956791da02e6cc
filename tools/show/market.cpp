// Shows a Matrix Market file, without making the dense matrix.
#include <algorithm>
#include <iostream>

#include "core/layout.hpp"
#include "device/runtime/storage.hpp"
#include "io/matrix_market.hpp"
#include "lines.hpp"
#include "show.hpp"
#include "weft/detail/elements.hpp"

namespace weft::show {
namespace {

using namespace detail;

/// Reads the entries as the first type that holds them. A banner that does not suit a type is
/// refused at once.
std::pair<Type, MarketEntries> read_any_market(const std::string& path) {
  for (const Type type : {Type::i64, Type::f64}) {
    try {
      return {type, read_market(path, type)};
    } catch (const IoError&) {
    }
  }
  return {Type::c128, read_market(path, Type::c128)};
}

/// Cells with no entry stay 0, which the diverging map draws almost white.
void draw_market(const MarketEntries& matrix, const HostNumbers& values, const Options& options) {
  constexpr std::int64_t max_cells = 1024;
  const auto block = [&](int axis) { return (matrix.shape[axis] - 1) / max_cells + 1; };
  const auto cells = [&](int axis) { return (matrix.shape[axis] + block(axis) - 1) / block(axis); };
  const bool is_reduced = block(0) * block(1) > 1;
  std::vector<double> sums(cells(0) * cells(1));
  std::size_t k = 0;
  for_each_number(values, [&](auto x) {
    const auto value = static_cast<double>(x);
    sums[matrix.rows[k] / block(0) * cells(1) + matrix.columns[k] / block(1)] +=
        is_reduced ? std::abs(value) : value;
    ++k;
  });
  PictureOptions picture = options.picture();
  if (options.cmap.empty()) picture.cmap = Colormap::diverging;
  draw_picture(options.output,
               read(borrow_host(sums.data(), dense_layout(Type::f64, {cells(0), cells(1)}))),
               picture);
  const std::string what =
      is_reduced ? text("the sum of magnitudes in each block of {} by {}", block(0), block(1))
      : is_complex(values.type) ? "the magnitude of the matrix"
                                : "the matrix";
  std::cout << printable(text("drew {} in {}", what, options.output)) << '\n';
}

}  // namespace

int show_market(const Options& options) {
  if (!options.name.empty() && options.name != "matrix") {
    throw IoError(text("cannot show {} in \"{}\": the file holds one matrix. Leave the name out.",
                       excerpt(options.name), options.file));
  }
  const auto [type, matrix] = read_any_market(options.file);
  const HostNumbers values{type, matrix.values.data(), std::ssize(matrix.rows), size_of(type)};
  NumberSummary summary;
  summary.add(values);
  Table().print({"matrix", to_string(matrix.shape), name_of(type)},
                text("{} stored: {}", values.count, summary_text(summary, type)));
  if (!options.output.empty()) draw_market(matrix, values, options);
  return 0;
}

}  // namespace weft::show
