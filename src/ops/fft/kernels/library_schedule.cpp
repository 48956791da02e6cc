// Describes a transform to the device's library.
#include "loops/library_step.hpp"
#include "loops/schedules.hpp"
#include "loops/step_writer.hpp"
#include "ops/fft/fourier.hpp"
#include "ops/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// In the spectrum of a real signal, the first and last bins along the halved axis are Hermitian
/// symmetric over the other axes. NumPy ignores any part of them that is not, but a library's
/// result is then undefined. So each such bin and its mirror image are replaced by their mean.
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

class LibraryFourierOp final : public OpDefWith<LibraryTransform> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "fft"; }
  Inferred infer(std::span<const Formula> in) const override {
    Shape shape = in[0]->shape;
    shape[first_axis + axes - 1] = kind == FourierKind::rfft ? bins_of(length) : length;
    return {type_after(kind, in[0]->type), shape};
  }
  Traits traits() const override {
    return {.clobbers_operands = kind == FourierKind::irfft || !preserves_source,
            .runs_in_place = true};
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    const Layout& samples = buffers[kind == FourierKind::irfft ? 1 : 0].layout;
    LibraryFft fft{kind, real_type(samples.type), {}, 1, 1};
    for (int axis = 0; axis < samples.shape.rank(); ++axis) {
      if (axis < first_axis) fft.outer *= samples.shape[axis];
      else if (axis < first_axis + axes) fft.lengths.push_back(samples.shape[axis]);
      else fft.inner *= samples.shape[axis];
    }
    if (kind == FourierKind::irfft) drop_asymmetry(fft, buffers[0].slot, target, plan);
    add_library_step(std::move(fft), buffers, plan);
  }
};

}  // namespace

Formula library_fourier(Formula operand, const LibraryTransform& transform) {
  return make_op<LibraryFourierOp>(transform, {std::move(operand)});
}

}  // namespace weft::detail
