// The stages of the FFT kernel.
#include "ops/fft/kernels/stage.hpp"

#include "ops/fft/kernels/butterfly.hpp"
#include "ops/fft/kernels/table.hpp"

namespace weft::detail {
namespace {

using ir::Value;

Value row_word(const StageSetting& setting, Value record, RowField field) {
  return record.builder->load(setting.words, record + static_cast<int>(field));
}

class PhasorVariable {
 public:
  explicit PhasorVariable(Phasor initial)
      : out_(*initial.real.builder),
        places_{out_.variable("real", initial.real),
                out_.variable("imaginary", initial.imaginary)} {}

  Phasor read() const { return {out_.read(places_.real), out_.read(places_.imaginary)}; }
  void assign(Phasor value) const {
    out_.assign(places_.real, value.real);
    out_.assign(places_.imaginary, value.imaginary);
  }

 private:
  ir::Builder& out_;
  Phasor places_;
};

class StageWriter {
 public:
  StageWriter(const StageSetting& setting, const StageRow& row, const StageWork& work)
      : out_(*work.stage.builder), setting_(setting), row_(row), work_(work) {}

  void run() {
    const Value code = as_index(stage_word(StageField::code));
    ir::Builder::Body rest = [&] { pass_of_any_radix(code); };
    const auto add_case = [&](int value, const ir::Builder::Body& body) {
      rest = [=, this] { out_.when(ir::equal(code, value), body, rest); };
    };
    add_case(filter_stage, [&] { filter(); });
    for (const int radix : butterfly_radices) add_case(radix, [=, this] { pass(radix); });
    add_case(store_stage, [&] { store(); });
    add_case(load_stage, [&] { load(); });
    rest();
  }

 private:
  using Inner = ir::Builder::LoopBody;

  Value as_index(Value value) { return out_.convert(value, setting_.worker.type()); }
  Value wide(Value value) { return out_.convert(value, Type::i64); }
  Value real(double value) { return out_.constant(setting_.numbers.type(), value); }
  Value word(RowField field) { return row_word(setting_, row_.record, field); }
  Value stage_word(StageField field) {
    return out_.load(setting_.words,
                     row_.stages + wide(work_.stage * stage_words + static_cast<int>(field)));
  }
  Value is_kind(FourierKind kind) { return ir::equal(setting_.kind, static_cast<int>(kind)); }
  Value has_real_samples() { return setting_.kind >= static_cast<int>(FourierKind::rfft); }
  Value sign() { return ir::select(ir::equal(setting_.kind & 1, 0), real(1), -1); }

  /// Unsigned division takes fewer instructions.
  Value quotient(Value a, Value b) {
    const Type type = integer_type(false, size_of(a.type()));
    return as_index(out_.convert(a, type) / out_.convert(b, type));
  }

  /// Runs `outer(a)(b)` for each `a` below `rows` and `b` below `columns`. On the CPU, what `outer`
  /// computes is shared by a vector loop.
  void each(Value rows, Value columns, const std::function<Inner(Value)>& outer) {
    if (!setting_.has_groups)
      return out_.loop(0, rows, 1, [&](Value a) { out_.lanes(columns, 1, outer(a)); });
    out_.loop(setting_.worker, rows * columns, setting_.workers, [&](Value both) {
      const Value a = quotient(both, columns);
      outer(a)(both - a * columns);
    });
  }

  /// Runs `body(point, line)`, in the order that suits the side's memory.
  void each_point(const StageSide& side, Value points,
                  const std::function<void(Value, Value)>& body) {
    const Value by_points = side.by_points > 0;
    each(ir::select(by_points, work_.lines, points), ir::select(by_points, points, work_.lines),
         [&](Value a) {
           return
               [&, a](Value b) { body(ir::select(by_points, b, a), ir::select(by_points, a, b)); };
         });
  }

  Phasor pair_at(Value memory, Value index) {
    if (!setting_.has_groups)
      return {out_.load(memory, 2 * index), out_.load(memory, 2 * index + 1)};
    const std::vector<Value> parts = out_.load_vector(memory, 2 * index, 2);
    return {parts[0], parts[1]};
  }
  Value in_buffer(Value start, Value index) {
    return start + (setting_.is_local ? local_index(index, setting_.banking) : wide(index));
  }
  Phasor get(Value index) { return pair_at(setting_.buffers, in_buffer(work_.from, index)); }
  void put(Value index, Phasor value) {
    const Value place = 2 * in_buffer(work_.to, index);
    if (setting_.has_groups)
      return out_.store_vector(setting_.buffers, place, std::array{value.real, value.imaginary});
    out_.store(setting_.buffers, place, value.real);
    out_.store(setting_.buffers, place + 1, value.imaginary);
  }

  Phasor number(Value address, Value index) {
    return pair_at(setting_.numbers, address + wide(index));
  }
  Phasor root(Value address, Value k) {
    if (setting_.is_local) return number(address, k);
    const Value coarse_k = k >> row_.shift;
    const Phasor coarse = number(address, coarse_k);
    return coarse + coarse * number(address, k - ((coarse_k + 1) << row_.shift));
  }

  void pass(int radix) {
    const Value done = as_index(stage_word(StageField::done));
    const Value run = done * work_.lines;
    const Value runs = quotient(row_.size, done * radix);
    each(runs, run, [&](Value p) {
      std::vector<Phasor> twiddles(radix);
      for (int k = 1; k < radix; ++k) twiddles[k] = root(row_.roots, p * done * k);
      return [=, this](Value q) {
        std::vector<Phasor> points(radix);
        for (int j = 0; j < radix; ++j) points[j] = get(p * run + q + runs * run * j);
        const std::vector<Phasor> bins = butterfly(points);
        for (int k = 0; k < radix; ++k)
          put(p * run * radix + q + run * k, k == 0 ? bins[0] : bins[k] * twiddles[k]);
      };
    });
  }

  /// A direct DFT for an odd radix with no butterfly. An item computes bins `k` and `-k`.
  void pass_of_any_radix(Value radix) {
    const Value done = as_index(stage_word(StageField::done));
    const Value weights = stage_word(StageField::weights);
    const Value run = done * work_.lines;
    const Value runs = quotient(row_.size, done * radix);
    const Value half = radix >> 1;
    each((half + 1) * runs, run, [&](Value both) {
      const Value k = quotient(both, runs);
      const Value p = both - k * runs;
      const Value mirror = ir::select(k > 0, radix - k, 0);
      const Phasor twiddle = root(row_.roots, p * done * k);
      const Phasor mirror_twiddle = root(row_.roots, p * done * mirror);
      return [=, this](Value q) {
        const PhasorVariable even(get(p * run + q));
        const PhasorVariable odd({real(0), real(0)});
        out_.loop(1, half + 1, 1, [&](Value j) {
          const Phasor weight = number(weights, k * half + j - 1);
          const Phasor a = get((p + runs * j) * run + q);
          const Phasor b = get((p + runs * (radix - j)) * run + q);
          even.assign(multiply_add(a + b, weight.real, even.read()));
          odd.assign(multiply_add(a - b, weight.imaginary, odd.read()));
        });
        put((p * radix + mirror) * run + q,
            (even.read() + times_minus_i(odd.read())) * mirror_twiddle);
        put((p * radix + k) * run + q, (even.read() - times_minus_i(odd.read())) * twiddle);
      };
    });
  }

  /// Bluestein's filter. Conjugating here turns the passes that follow into an inverse transform.
  void filter() {
    const Value filter = word(RowField::filter);
    each(row_.size, work_.lines, [&](Value k) {
      return [=, this, weight = number(filter, k)](Value line) {
        put(k * work_.lines + line, conjugate(get(k * work_.lines + line) * weight));
      };
    });
  }

  /// What the load and store stages need to know about a row.
  struct RowAccess {
    Value length;
    Value points;
    Value is_paired;
    Value is_padded;
    Value chirp;
    Value half_roots;
    Value start;  ///< of the first line, in the side's memory
  };

  RowAccess access_for(const StageSide& side, Value holds_bins) {
    const Value length = as_index(word(RowField::length));
    const Value points = as_index(word(RowField::points));
    const Value first =
        ir::select(holds_bins, word(RowField::first_bin), word(RowField::first_sample));
    return {length,
            points,
            points < length,
            points < row_.size,
            word(RowField::chirp),
            word(RowField::half_roots),
            first * side.point_stride + work_.sheet * side.sheet_stride +
                work_.first_line * side.line_stride};
  }

  Value address(const StageSide& side, const RowAccess& access, Value point, Value line) {
    return access.start + wide(point) * side.point_stride + wide(line) * side.line_stride;
  }

  /// A real signal's first bin is real, as is the last if its length is even.
  Phasor made_real_at_ends(Phasor bin, Value k, const RowAccess& access) {
    return {bin.real,
            ir::select(ir::equal(k, 0) | ir::equal(2 * k, access.length), 0, bin.imaginary)};
  }

  /// Converts between the spectrum of real samples and that of the same samples paired as complex
  /// numbers. The same formula serves both directions.
  Phasor untangled(Phasor a, Phasor b, Value k, const RowAccess& access) {
    return a + b + times_minus_i((a - b) * root(access.half_roots, k));
  }

  Phasor sample(const RowAccess& access, Value k, Value line) {
    const StageSide& side = setting_.source;
    const Value is_lone = has_real_samples() & !access.is_paired;
    const Value at = address(side, access, ir::select(access.is_paired, 2 * k, k), line);
    const Value gap = ir::select(access.is_paired, side.point_stride, wide(!is_lone));
    return {out_.load(side.memory, at),
            ir::select(is_lone, 0, out_.load(side.memory, at + gap) * sign())};
  }

  void load_from_bins(const RowAccess& access, Value k, Value line, const PhasorVariable& point) {
    const auto bin = [&](Value index) {
      const Value at = address(setting_.source, access, index, line);
      const Value memory = setting_.source.memory;
      return made_real_at_ends({out_.load(memory, at), out_.load(memory, at + 1)}, index, access);
    };
    out_.when(
        access.is_paired,
        [&] { point.assign(untangled(conjugate(bin(k)), bin(access.points - k), k, access)); },
        [&] {
          const Phasor known = bin(ir::minimum(k, access.length - k));
          point.assign(
              {known.real, ir::select(2 * k < access.length, -known.imaginary, known.imaginary)});
        });
  }

  void load() {
    const RowAccess access = access_for(setting_.source, is_kind(FourierKind::irfft));
    each_point(setting_.source, row_.size, [&](Value k, Value line) {
      const PhasorVariable point({real(0), real(0)});
      out_.when(k < access.points, [&] {
        out_.when(
            is_kind(FourierKind::irfft), [&] { load_from_bins(access, k, line, point); },
            [&] { point.assign(sample(access, k, line)); });
        out_.when(access.is_padded, [&] { point.assign(point.read() * number(access.chirp, k)); });
      });
      put(k * work_.lines + line, point.read());
    });
  }

  Phasor transformed(const RowAccess& access, Value k, Value line) {
    const PhasorVariable point(get(k * work_.lines + line));
    out_.when(access.is_padded,
              [&] { point.assign(conjugate(point.read()) * number(access.chirp, k)); });
    return point.read();
  }

  void store() {
    const StageSide& side = setting_.result;
    const RowAccess access = access_for(side, is_kind(FourierKind::rfft));
    const Value scale = number(word(RowField::scales), setting_.scale).real;
    const auto store_bins = [&] {
      each_point(side, (access.length >> 1) + 1, [&](Value k, Value line) {
        const PhasorVariable bin(transformed(access, ir::select(k < access.points, k, 0), line));
        out_.when(access.is_paired, [&] {
          const Phasor mirror = transformed(access, ir::select(k > 0, access.points - k, 0), line);
          bin.assign(untangled(bin.read() * 0.5, conjugate(mirror) * 0.5, k, access));
        });
        const Phasor value = made_real_at_ends(bin.read() * scale, k, access);
        out_.store(side.memory, address(side, access, k, line), value.real);
        out_.store(side.memory, address(side, access, k, line) + 1, value.imaginary);
      });
    };
    out_.when(is_kind(FourierKind::rfft), store_bins, [&] {
      each_point(side, access.points, [&](Value k, Value line) {
        const Phasor value = transformed(access, k, line) * scale;
        const Value at = address(side, access, ir::select(access.is_paired, 2 * k, k), line);
        out_.store(side.memory, at, value.real);
        out_.when(access.is_paired | !has_real_samples(), [&] {
          out_.store(side.memory, at + ir::select(access.is_paired, side.point_stride, 1),
                     value.imaginary * sign());
        });
      });
    });
  }

  ir::Builder& out_;
  const StageSetting& setting_;
  const StageRow& row_;
  const StageWork& work_;
};

}  // namespace

StageRow::StageRow(const StageSetting& setting, Value row) : record(row * row_words) {
  ir::Builder& out = *row.builder;
  size = out.convert(row_word(setting, record, RowField::size), setting.worker.type());
  stages = row_word(setting, record, RowField::stages);
  stage_count = out.convert(row_word(setting, record, RowField::stage_count), Type::i32);
  roots = row_word(setting, record, RowField::roots);
  shift = out.convert(row_word(setting, record, RowField::shift), setting.worker.type());
}

void write_stage(const StageSetting& setting, const StageRow& row, const StageWork& work) {
  StageWriter(setting, row, work).run();
}

}  // namespace weft::detail
