// Correlations on the CPU. A strip of sums stays in the L1 cache, while shifted strips of
// the input are added to it a few taps at a time.
#include <algorithm>

#include "ops/ndimage/kernels/pass.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

constexpr int filter_strip = 1024;
/// More taps in one sweep save loads and stores of the sums, and take longer to compile.
constexpr int taps_per_sweep = 4;
/// The results of one task. Its rows read mostly the same input, which stays in the L2 cache.
constexpr std::int64_t filter_task_elements = 1 << 16;

class CpuFilter {
 public:
  CpuFilter(const FilterPass& pass, const Target& target)
      : pass_(pass),
        type_(pass.result.layout.type),
        has_fma_(target.vector_bytes != 16),
        out_(text("filter_{}_{}", pass.down ? "down" : "across", ir::short_name(type_)), 1, false,
             target),
        arrays_(out_, pass),
        line_(out_, pass.down ? *pass.down : *pass.across, pass.mode),
        inner_(out_.number("inner", pass.inner)),
        sums_(out_.array("sums", type_, filter_strip)) {}

  /// The taps are whole rows of `inner` elements.
  void write_down(Plan& plan) {
    for_strips(pass_.outer * pass_.down->extent, pass_.inner, filter_strip,
               [&](ir::Value row, ir::Value left, ir::Value count) {
                 const ir::Value within = row % line_.extent;
                 add_taps(line_, out_.index(0), line_.taps, count, [&](ir::Value tap) -> Input {
                   const ir::Value index = within - line_.before + tap,
                                   position = line_.position(index);
                   const ir::Value start = (row - within + position) * inner_ + left;
                   return [=, this](ir::Value lane) {
                     return arrays_.or_border(arrays_.load(start + lane), index, position);
                   };
                 });
               });
    out_.add_to(plan);
  }

  /// The taps lie along a line, so a part of the line is first copied with its border.
  void write_across(Plan& plan) {
    const std::int64_t pixels = filter_strip / pass_.inner;
    const ir::Value padded = out_.array("padded", type_, 2 * filter_strip);
    const ir::Value chunk = out_.number("chunk", pixels), length = line_.extent * inner_;
    for_strips(pass_.outer, pass_.across->extent * pass_.inner, pixels * pass_.inner,
               [&](ir::Value row, ir::Value left, ir::Value count) {
                 out_.loop(0, line_.taps, chunk, [&](ir::Value first_tap) {
                   const ir::Value end_tap = ir::minimum(first_tap + chunk, line_.taps);
                   const ir::Value first = left / inner_ - line_.before + first_tap;
                   copy_padded(padded, row * length, first,
                               first + count / inner_ + end_tap - first_tap - 1);
                   add_taps(line_, first_tap, end_tap, count, [&](ir::Value tap) -> Input {
                     const ir::Value start = (tap - first_tap) * inner_;
                     return [=, this](ir::Value lane) { return out_.load(padded, start + lane); };
                   });
                 });
               });
    out_.add_to(plan);
  }

  /// A row is the box's axis and those after it, which are not padded.
  void write_box(const FilterBox& box, Plan& plan) {
    Shape rows = pass_.result.layout.shape;
    const std::int64_t length = rows[box.axis] * pass_.inner;
    rows.resize(box.axis);
    for_strips(
        count_of(rows), length, filter_strip, [&](ir::Value row, ir::Value left, ir::Value count) {
          const ir::Value corner =
              box.input_offset(out_, filter_coordinates(out_, row, rows)) + left;
          box.for_each_line(out_, line_, [&](const FilterLineArguments& line, ir::Value offset) {
            add_taps(line, out_.index(0), line.taps, count, [&](ir::Value tap) -> Input {
              const ir::Value start = corner + offset + tap * inner_;
              return [=, this](ir::Value lane) { return arrays_.load(start + lane); };
            });
          });
        });
    out_.add_to(plan);
  }

 private:
  /// What one tap reads for a lane.
  using Input = std::function<ir::Value(ir::Value)>;

  /// Cuts rows of `length` results into strips. `body(row, left, count)` adds to a strip's sums.
  template <class Body>
  void for_strips(std::int64_t rows, std::int64_t length, std::int64_t strip, const Body& body) {
    const std::int64_t per_task = filter_task_elements / std::min(length, strip);
    const ir::Value strips = out_.number("strips", divide_up(length, strip));
    const ir::Value height = out_.number("height", per_task), width = out_.number("width", strip);
    const ir::Value stride = out_.number("length", length), all_rows = out_.number("rows", rows);
    const ir::Value top = out_.group_index() / strips * height;
    const ir::Value left = out_.group_index() % strips * width;
    const ir::Value count = ir::minimum(width, stride - left);
    out_.loop(top, ir::minimum(top + height, all_rows), 1, [&](ir::Value row) {
      out_.lanes(count, filter_strip,
                 [&](ir::Value lane) { out_.store(sums_, lane, out_.constant(type_, 0)); });
      body(row, left, count);
      out_.lanes(count, filter_strip, [&](ir::Value lane) {
        arrays_.store(row * stride + left + lane, out_.load(sums_, lane));
      });
    });
    out_.add_launch(divide_up(rows, per_task) * divide_up(length, strip));
  }

  void add_taps(const FilterLineArguments& line, ir::Value begin, ir::Value end, ir::Value count,
                const std::function<Input(ir::Value)>& input_of) {
    const auto sweep = [&](ir::Value first, int taps) {
      std::vector<std::pair<ir::Value, Input>> terms;
      terms.reserve(taps);
      for (int i = 0; i < taps; ++i)
        terms.emplace_back(line.weight(first + i), input_of(first + i));
      out_.lanes(count, filter_strip, [&](ir::Value lane) {
        ir::Value sum = out_.load(sums_, lane);
        for (const auto& [weight, input] : terms) {
          ir::Value element = input(lane);
          if (line.skips_zeros) element = ir::select(ir::equal(weight, 0), weight, element);
          sum = has_fma_ ? ir::call(Op::fma, {weight, element, sum}) : weight * element + sum;
        }
        out_.store(sums_, lane, sum);
      });
    };
    const ir::Value rest = end - (end - begin) % taps_per_sweep;
    out_.loop(begin, rest, taps_per_sweep, [&](ir::Value tap) { sweep(tap, taps_per_sweep); });
    out_.loop(rest, end, 1, [&](ir::Value tap) { sweep(tap, 1); });
  }

  /// Copies the pixels from `first` to `end` of the line that starts at `start`.
  void copy_padded(ir::Value padded, ir::Value start, ir::Value first, ir::Value end) {
    const ir::Value low = ir::minimum(ir::maximum(first, 0), end);
    const ir::Value high = ir::maximum(ir::minimum(end, line_.extent), low);
    out_.lanes((high - low) * inner_, 2 * filter_strip, [&](ir::Value lane) {
      out_.store(padded, (low - first) * inner_ + lane, arrays_.load(start + low * inner_ + lane));
    });
    out_.loop(first, end - (high - low), 1, [&](ir::Value number) {
      const ir::Value index = ir::select(number < low, number, number + (high - low));
      const ir::Value position = line_.position(index);
      out_.loop(0, inner_, 1, [&](ir::Value channel) {
        const ir::Value value = arrays_.load(start + position * inner_ + channel);
        out_.store(padded, (index - first) * inner_ + channel,
                   arrays_.or_border(value, index, position));
      });
    });
  }

  const FilterPass& pass_;
  Type type_;
  bool has_fma_;
  StepWriter out_;
  FilterArrays arrays_;
  FilterLineArguments line_;
  ir::Value inner_, sums_;
};

}  // namespace

void schedule_cpu_filter(const FilterPass& pass, const Target& target, Plan& plan) {
  CpuFilter filter(pass, target);
  if (pass.down) filter.write_down(plan);
  else filter.write_across(plan);
}

void schedule_cpu_filter(const FilterBox& box, const Target& target, Plan& plan) {
  CpuFilter(box.pass, target).write_box(box, plan);
}

}  // namespace weft::detail
