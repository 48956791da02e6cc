// Evaluates side formulas inside the kernel of a primitive.
#include "loops/side_writer.hpp"

namespace weft::detail {

LoweredSides::LoweredSides(const std::vector<Side>& formulas,
                           const std::vector<BufferRef>& buffers) {
  Formulas roots;
  for (const Side& formula : formulas) roots.push_back(formula->root);
  const Formula all = make_multi_output(node::Tuple{}, std::move(roots));
  const Graph graph(all);
  std::vector<std::optional<BufferRef>> leaves(graph.size());
  for (Graph::Index index = 0; index < graph.size(); ++index) {
    const auto* leaf = graph[index].as<node::Traced>();
    if (leaf != nullptr && leaf->index != SideFormula::given) leaves[index] = buffers[leaf->index];
  }
  sides = lower_sides(graph, leaves, buffers.back());
}

Run SideWriter::run_at(const Coordinates& at, int axis, int width) {
  Run run{zero(), axis, width};
  std::ranges::copy(at, run.first.begin());
  return run;
}

SideWriter::Numbers SideWriter::produce(std::size_t formula, const Coordinates& at, int axis,
                                        int width) {
  return evaluate(sides.values[formula], run_at(at, axis, width));
}

SideWriter::Numbers SideWriter::consume(std::size_t formula, const Coordinates& at, int axis,
                                        const Numbers& values) {
  const Run run = run_at(at, axis, static_cast<int>(values.size()));
  return evaluate_all({sides.values[formula]}, run, {}, values)[0];
}

void SideWriter::store(const Coordinates& at, int axis, const Numbers& values) {
  const Run run = run_at(at, axis, static_cast<int>(values.size()));
  const std::size_t last = sides.values.size() - 1;
  if (!drops_elements()) return write(run, consume(last, at, axis, values));
  for (int lane = 0; lane < run.width; ++lane) {
    const Point point = run.at(lane);
    ir::Value signs = index(0);
    for (const std::size_t margin : sides.margins)
      signs = signs | value_of(nest().indices[margin], point);
    when(signs >= 0, [&] { write({point}, consume(last, point, axis, {values[lane]})); });
  }
}

}  // namespace weft::detail
