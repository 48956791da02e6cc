// Correlations on a GPU.
//
// An item computes a run of consecutive results along the filtered axis. It slides a window of
// inputs through registers, so each load feeds a multiply-add for every result of the run. Runs go
// down an outer axis straight from global memory, and across the last axis in a tile of local
// memory. If the runs down fill that tile, two axes take one pass through memory.
#include <algorithm>
#include <utility>

#include "ops/ndimage/kernels/pass.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using FilterValues = std::vector<ir::Value>;
/// Gives `count` consecutive inputs, from the one that is `first` steps into the run's window.
using FilterLoads = std::function<FilterValues(ir::Value first, int count)>;

// Measured on an H100, with 8,192 x 8,192 floats and doubles.
/// A longer run needs fewer loads for each result, and more registers.
constexpr int filter_run = 16;
/// The taps in one iteration. The next block's inputs are loaded while this one's are multiplied.
constexpr int filter_block = 8;
/// Limits registers so that 1,024 items of floats, or 512 of doubles, fit a multiprocessor.
constexpr int resident_filter_bytes = 4096;
/// Both neighbouring tiles filter a halo's columns down. Beyond this width, that costs more than a
/// second pass through memory.
constexpr std::int64_t max_fused_halo = 56;
/// A tile holds this many interleaved channels at most, as of a colour picture.
constexpr std::int64_t max_tile_channels = 4;
/// Groups are a multiple of this size.
constexpr int tile_width_step = 64;
constexpr int column_group_size = 128;

/// Narrow tiles wait less at their barriers, and wide ones repeat less of a long halo.
int widest_filter_tile(std::int64_t halo, Type type, const Target& target) {
  constexpr int spare_bytes = 1024;
  const std::int64_t fits = (target.group_local_bytes() - spare_bytes) / filter_run / size_of(type);
  return static_cast<int>(std::min<std::int64_t>(fits, halo <= 96 ? 256 : 512)) / tile_width_step *
         tile_width_step;
}

/// The results in a row of a tile that is `width` elements wide. They start at a whole sector.
std::int64_t tile_results(int width, std::int64_t halo, std::int64_t channels) {
  return std::min((width / channels - halo) / 8 * 8, width / filter_run / channels * filter_run);
}

FilterValues sliding_sums(StepWriter& out, const FilterLineArguments& line,
                          const FilterLoads& loads) {
  constexpr int run = filter_run, block = filter_block;
  const ir::Value zero = out.constant(line.weights.type(), 0);
  // The window holds the inputs of the next block of taps, starting with tap 1.
  FilterValues sums, window;
  const FilterValues first = loads(out.index(0), run + block);
  const ir::Value first_weight = line.weight(out.index(0));
  for (int i = 0; i < run; ++i) {
    const ir::Value term = first_weight * first[i];
    sums.push_back(out.variable(
        "sum", line.skips_zeros ? ir::select(ir::equal(first_weight, 0), zero, term) : term));
  }
  for (int i = 1; i < run + block; ++i) window.push_back(out.variable("input", first[i]));

  const auto add_tap = [&](const FilterValues& inputs, ir::Value start, int tap) {
    const ir::Value weight = line.weight(start + tap);
    const auto add = [&] {
      for (int i = 0; i < run; ++i)
        out.assign(sums[i], ir::call(Op::fma, {weight, inputs[tap + i], out.read(sums[i])}));
    };
    if (line.skips_zeros) out.when(!ir::equal(weight, 0), add);
    else add();
  };
  const auto read_all = [&](FilterValues variables) {
    for (ir::Value& each : variables) each = out.read(each);
    return variables;
  };
  const ir::Value rest = 1 + (line.taps - 1) / block * block;
  out.loop(out.index(1), rest, block, [&](ir::Value start) {
    const FilterValues inputs = read_all(window);
    FilterValues next;
    for (int i = 0; i < block; ++i) next.push_back(out.variable("next", zero));
    out.when(start + block < line.taps, [&] {
      const FilterValues loaded = loads(start + (run + block - 1), block);
      for (int i = 0; i < block; ++i) out.assign(next[i], loaded[i]);
    });
    for (int tap = 0; tap < block; ++tap) add_tap(inputs, start, tap);
    for (int i = 0; i < run + block - 1; ++i)
      out.assign(window[i], i < run - 1 ? inputs[i + block] : out.read(next[i - run + 1]));
  });
  // Padding the last block with zero weights would spread a NaN beyond the filter's reach.
  const std::function<void(int)> add_rest = [&](int tap) {
    if (tap == block - 1) return;
    out.when(rest + tap < line.taps, [&] {
      add_tap(read_all(window), rest, tap);
      add_rest(tap + 1);
    });
  };
  add_rest(0);
  return read_all(sums);
}

class GpuFilter {
 public:
  GpuFilter(const FilterPass& pass, int group_size, const Target& target)
      : pass_(pass),
        out_(text("filter{}{}_{}", pass.down ? "_down" : "", pass.across ? "_across" : "",
                  ir::short_name(pass.result.layout.type)),
             group_size, is_narrow(pass), target),
        arrays_(out_, pass),
        group_(out_.as_index(out_.group_index())),
        item_(out_.as_index(out_.item_index())) {}

  /// Neighbouring items take neighbouring columns.
  void write_columns(Plan& plan) {
    const FilterLineArguments down(out_, *pass_.down, pass_.mode);
    const std::int64_t runs = divide_up(pass_.down->extent, filter_run);
    const std::int64_t items = pass_.outer * runs * pass_.inner;
    const Divisor inner = out_.divisor("inner", pass_.inner),
                  per_plane = out_.divisor("runs", runs);
    const ir::Value number = group_ * out_.kernel().group_size + item_;
    out_.when(number < out_.number("items", items), [&] {
      const ir::Value band = inner.divide(number), plane = per_plane.divide(band);
      const ir::Value top = (band - plane * per_plane.value) * filter_run;
      const ir::Value column = (plane * down.extent - band) * inner.value + number;
      const FilterValues sums = run_down(down, column, inner.value, top);
      for (int i = 0; i < filter_run; ++i) {
        out_.when(top + i < down.extent,
                  [&] { arrays_.store(column + (top + i) * inner.value, sums[i]); });
      }
    });
    out_.add_launch(divide_up(items, out_.kernel().group_size));
    out_.add_to(plan);
  }

  /// An item adds up a run down each line of the box.
  void write_box(const FilterBox& box, Plan& plan) {
    Shape runs = pass_.result.layout.shape;
    const ir::Value extent = out_.number("rows", runs[box.axis]);
    runs[box.axis] = divide_up(runs[box.axis], filter_run);
    const ir::Value number = group_ * out_.kernel().group_size + item_;
    out_.when(number < out_.number("items", count_of(runs)), [&] {
      FilterValues at = filter_coordinates(out_, number, runs), totals;
      const ir::Value top = std::exchange(at[box.axis], out_.index(0)) * filter_run;
      const ir::Value column = box.input_offset(out_, at);
      const ir::Value stride =
          out_.number("stride", elements_after(pass_.source.layout.shape, box.axis));
      for (int i = 0; i < filter_run; ++i)
        totals.push_back(out_.variable("total", out_.constant(pass_.result.layout.type, 0)));
      box.for_each_line(out_, {out_, *pass_.down, pass_.mode},
                        [&](const FilterLineArguments& line, ir::Value offset) {
                          const FilterValues sums = run_down(line, column + offset, stride, top);
                          for (int i = 0; i < filter_run; ++i)
                            out_.assign(totals[i], out_.read(totals[i]) + sums[i]);
                        });
      at[box.axis] = top;
      ir::Value first = at[0];
      for (int axis = 1; axis < runs.rank(); ++axis)
        first = first * out_.number("extent", pass_.result.layout.shape[axis]) + at[axis];
      const ir::Value inner = out_.number("inner", pass_.inner);
      for (int i = 0; i < filter_run; ++i)
        out_.when(top + i < extent,
                  [&] { arrays_.store(first + inner * i, out_.read(totals[i])); });
    });
    out_.add_launch(divide_up(count_of(runs), out_.kernel().group_size));
    out_.add_to(plan);
  }

  /// A tile has a column for each item, and as many rows as a run has results.
  void write_tiles(Plan& plan) {
    const int width = out_.kernel().group_size, pitch = width + 1;
    out_.set_resident_groups(resident_filter_bytes / size_of(pass_.result.layout.type) / width);
    const auto channels = static_cast<int>(pass_.inner);
    const FilterLineArguments across(out_, *pass_.across, pass_.mode);
    const std::int64_t results = tile_results(width, pass_.across->taps - 1, channels);
    const std::int64_t rows = pass_.down ? pass_.down->extent : pass_.outer;
    // With few long lines, the rows of a tile are consecutive parts of one line.
    const std::int64_t parts = divide_up(pass_.across->extent, results);
    const bool is_folded = !pass_.down && rows * divide_up(parts, filter_run) * 5 <
                                              divide_up(rows, filter_run) * parts * 4;
    const std::int64_t tiles = is_folded ? divide_up(parts, filter_run) : parts;
    const std::int64_t bands = is_folded ? rows : divide_up(rows, filter_run);

    const Divisor per_band = out_.divisor("tiles", tiles), per_plane = out_.divisor("bands", bands);
    const ir::Value step = out_.number("results", results), height = out_.number("rows", rows);
    const ir::Value band = per_band.divide(group_), plane = per_plane.divide(band);
    const ir::Value top = (band - plane * per_plane.value) * (is_folded ? 1 : filter_run);
    const ir::Value left = (group_ - band * per_band.value) * step * (is_folded ? filter_run : 1);
    const ir::Value stride = across.extent * channels;
    const ir::Value origin = plane * height * stride + item_ % channels, pixel = item_ / channels;
    const ir::Value wanted = ir::minimum(step, across.extent - left);
    const auto row_of = [&](int i) { return is_folded ? top : top + i; };
    const auto column_of = [&](int i) { return left + pixel + step * (is_folded ? i : 0); };

    // The last run reads a little beyond the tile, for results that are not stored.
    const ir::Value tile = out_.array("tile", pass_.result.layout.type,
                                      filter_run * pitch + (filter_run + filter_block) * channels);
    std::optional<FilterLineArguments> down;
    if (pass_.down) down.emplace(out_, *pass_.down, pass_.mode);
    out_.when(pixel < wanted + across.taps - 1, [&] {
      const auto index = [&](int i) { return column_of(i) - across.before; };
      const auto start = [&](int i) { return origin + across.position(index(i)) * channels; };
      FilterValues values;
      if (down) values = run_down(*down, start(0), stride, top);
      for (int i = 0; i < filter_run && !down; ++i)
        values.push_back(arrays_.load(start(i) + ir::minimum(row_of(i), height - 1) * stride));
      for (int i = 0; i < filter_run; ++i) {
        out_.store(tile, item_ + i * pitch,
                   arrays_.or_border(values[i], index(i), across.position(index(i))));
      }
    });
    filter_tile(across, tile, wanted);
    out_.when(pixel < wanted, [&] {
      for (int i = 0; i < filter_run; ++i) {
        const ir::Value value = out_.load(tile, item_ + i * pitch);
        out_.when(is_folded ? column_of(i) < across.extent : row_of(i) < height, [&] {
          arrays_.store(origin + column_of(i) * channels + row_of(i) * stride, value);
        });
      }
    });
    out_.add_launch((pass_.down ? pass_.outer : 1) * bands * tiles);
    out_.add_to(plan);
  }

 private:
  /// Indices pass the ends of a line by up to its period and its taps, and by a folded tile.
  static bool is_narrow(const FilterPass& pass) {
    const std::int64_t taps =
        std::max(pass.down ? pass.down->taps : 0, pass.across ? pass.across->taps : 0);
    const std::int64_t extent =
        std::max(pass.down ? pass.down->extent : 0, pass.across ? pass.across->extent : 0);
    return count_of(pass.source.layout.shape) + 2 * (extent + taps) + (1 << 16) < INT32_MAX;
  }

  /// The results from row `top` on, in the column whose first element is at `column`.
  FilterValues run_down(const FilterLineArguments& down, ir::Value column, ir::Value stride,
                        ir::Value top) {
    const ir::Value zero = out_.constant(down.weights.type(), 0);
    return sliding_sums(out_, down, [&](ir::Value first, int count) {
      const ir::Value row = top - down.before + first;
      FilterValues values;
      for (int i = 0; i < count; ++i) values.push_back(out_.variable("loaded", zero));
      const auto load_inside = [&] {
        const ir::Value start = column + row * stride;
        for (int i = 0; i < count; ++i) out_.assign(values[i], arrays_.load(start + stride * i));
      };
      out_.when((row >= 0) & (row + count <= down.extent), load_inside, [&] {
        for (int i = 0; i < count; ++i) {
          const ir::Value position = down.position(row + i);
          const ir::Value value = arrays_.load(column + position * stride);
          out_.assign(values[i], arrays_.or_border(value, row + i, position));
        }
      });
      for (ir::Value& each : values) each = out_.read(each);
      return values;
    });
  }

  /// Replaces the start of each row by its `wanted` results. Neighbouring items take different
  /// rows, and the pitch is odd, so they use different banks.
  void filter_tile(const FilterLineArguments& across, ir::Value tile, ir::Value wanted) {
    const auto channels = static_cast<int>(pass_.inner);
    const ir::Value segment = item_ / filter_run, pixel = segment / channels * filter_run;
    const ir::Value start =
        item_ % filter_run * (out_.kernel().group_size + 1) + pixel * channels + segment % channels;
    FilterValues results;
    for (int i = 0; i < filter_run; ++i)
      results.push_back(out_.variable("result", out_.constant(tile.type(), 0)));
    out_.barrier();
    out_.when(pixel < wanted, [&] {
      const FilterValues sums = sliding_sums(out_, across, [&](ir::Value first, int count) {
        FilterValues values;
        for (int i = 0; i < count; ++i)
          values.push_back(out_.load(tile, start + first * channels + i * channels));
        return values;
      });
      for (int i = 0; i < filter_run; ++i) out_.assign(results[i], sums[i]);
    });
    out_.barrier();
    out_.when(pixel < wanted, [&] {
      for (int i = 0; i < filter_run; ++i)
        out_.store(tile, start + i * channels, out_.read(results[i]));
    });
    out_.barrier();
  }

  const FilterPass& pass_;
  StepWriter out_;
  FilterArrays arrays_;
  ir::Value group_, item_;
};

/// The width that covers a line with the fewest items. The halo is rounded up, so that filters of
/// similar length share a kernel.
int filter_tile_width(const FilterPass& pass, const Target& target) {
  const std::int64_t halo = round_up(pass.across->taps - 1, 32);
  int best = widest_filter_tile(halo * pass.inner, pass.result.layout.type, target);
  const auto items = [&](int width) {
    const std::int64_t results = tile_results(width, halo, pass.inner);
    return results > 0 ? divide_up(pass.across->extent, results) * width : INT64_MAX;
  };
  for (int width = best; width > 0; width -= tile_width_step) {
    if (items(width) < items(best)) best = width;
  }
  return best;
}

}  // namespace

bool fits_filter_tile(const FilterLine& line, std::int64_t inner, Type type, const Target& target) {
  const std::int64_t halo = (line.taps - 1) * inner;
  return inner <= max_tile_channels && halo <= widest_filter_tile(halo, type, target) * 3 / 4;
}

bool fuses_in_filter_tile(const FilterLine& line, std::int64_t inner) {
  return inner <= max_tile_channels && (line.taps - 1) * inner <= max_fused_halo;
}

void schedule_gpu_filter(const FilterPass& pass, const Target& target, Plan& plan) {
  if (pass.across) GpuFilter(pass, filter_tile_width(pass, target), target).write_tiles(plan);
  else GpuFilter(pass, column_group_size, target).write_columns(plan);
}

void schedule_gpu_filter(const FilterBox& box, const Target& target, Plan& plan) {
  GpuFilter(box.pass, column_group_size, target).write_box(box, plan);
}

}  // namespace weft::detail
