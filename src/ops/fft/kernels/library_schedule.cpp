// Describes a transform to the device's library.
#include "loops/library_step.hpp"
#include "loops/schedules.hpp"
#include "loops/step_writer.hpp"
#include "ops/fft/kernels/schedule.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// The first and last bins along the halved axis of a real signal's spectrum mirror themselves over
/// the other axes. NumPy ignores whatever in them does not, and a library's result is then
/// undefined. So each such bin and its mirror image are replaced by their mean.
void drop_asymmetry(const LibraryFft& fft, Slot bins, const Target& target, Plan& plan) {
  StepWriter out(text("fft_mirror_{}", ir::short_name(fft.real)), group_items, false, target);
  const int rank = fft.lengths.rank();
  const std::int64_t length = fft.lengths.back();
  const std::int64_t edges = length % 2 == 0 ? 2 : 1;
  const std::int64_t count = fft.outer * count_of(fft.lengths) / length * edges;
  const Value memory = out.bound("bins", fft.real, ir::Passing::write_pointer, bins, 0);
  const Value item = out.group_index() * group_items + out.as_index(out.item_index());
  const Value edge_count = out.number("edges", edges);
  const Value rows = out.number("rows", rank > 2 ? fft.lengths[rank - 3] : 1);
  const Value columns = out.number("columns", rank > 1 ? fft.lengths[rank - 2] : 1);
  const Value width = out.number("width", bins_of(length));
  const Value line = item / edge_count;
  const Value column = line % columns;
  const Value row = line / columns % rows;
  const Value image =
      line + ((rows - row) % rows - row) * columns + (columns - column) % columns - column;
  out.when((item < out.number("count", count)) & (line <= image), [&] {
    const Value here = 2 * (line * width + item % edge_count * (width - 1));
    const Value there = here + 2 * (image - line) * width;
    const auto half = [&](Value at) { return out.load(memory, at) * 0.5; };
    const Value real = half(here) + half(there);
    const Value imaginary = ir::select(line < image, half(here + 1) - half(there + 1), 0);
    out.store(memory, there, real);
    out.store(memory, there + 1, -imaginary);
    out.store(memory, here, real);
    out.store(memory, here + 1, imaginary);
  });
  out.add_launch(divide_up(count, group_items));
  out.add_to(plan);
}

}  // namespace

void schedule_fourier(const LibraryTransform& transform, const BufferRef& source,
                      const BufferRef& result, const Target& target, Plan& plan) {
  const Shape& samples = (transform.kind == FourierKind::irfft ? result : source).layout.shape;
  LibraryFft fft{transform.kind, real_type(source.layout.type), {}, 1, 1};
  for (int axis = 0; axis < samples.rank(); ++axis) {
    if (axis < transform.first_axis) fft.outer *= samples[axis];
    else if (axis < transform.first_axis + transform.axes) fft.lengths.push_back(samples[axis]);
    else fft.inner *= samples[axis];
  }
  if (transform.kind == FourierKind::irfft) drop_asymmetry(fft, source.slot, target, plan);
  add_library_step(std::move(fft), {source, result}, plan);
}

}  // namespace weft::detail
