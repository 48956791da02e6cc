// Runs the interpreter's statements.
#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <utility>

#include "exec/interpreter/program.hpp"
#include "support/float_mode.hpp"

namespace weft::detail::interpreter {
namespace {

/// A bit for each lane. Code outside a loop over lanes runs as lane 0.
using LaneMask = std::uint64_t;
constexpr LaneMask every_lane = ~LaneMask{0};

constexpr std::int64_t launch_nanoseconds = 1000;

/// What stores have overwritten.
class UndoLog {
 public:
  void save(std::byte* address, std::size_t bytes) {
    const Place place{address, bytes};
    if (used_ + bytes + sizeof place > capacity_) grow();
    std::memcpy(&log_[used_], address, bytes);
    std::memcpy(&log_[used_ + bytes], &place, sizeof place);
    used_ += bytes + sizeof place;
  }

  void forget() { used_ = 0; }

  void undo() {
    while (used_ > 0) {
      Place place{};
      std::memcpy(&place, &log_[used_ - sizeof place], sizeof place);
      used_ -= sizeof place + place.bytes;
      std::memcpy(place.address, &log_[used_], place.bytes);
    }
  }

 private:
  struct Place {
    std::byte* address;
    std::size_t bytes;
  };

  /// The first block holds what a group of the usual size stores. It is left uninitialised.
  void grow() {
    constexpr std::size_t first_bytes = 96 << 10;
    const std::size_t capacity = std::max(first_bytes, 4 * capacity_);
    auto larger = std::make_unique_for_overwrite<std::byte[]>(capacity);
    std::copy_n(log_.get(), used_, larger.get());
    log_ = std::move(larger);
    capacity_ = capacity;
  }

  std::unique_ptr<std::byte[]> log_;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
};

template <class Visit>
void with_word_of(int size, const Visit& visit) {
  if (size == 8) visit(std::uint64_t{});
  else if (size == 4) visit(std::uint32_t{});
  else if (size == 2) visit(std::uint16_t{});
  else visit(std::uint8_t{});
}

template <class Visit>
void for_each_lane(LaneMask lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

class Machine {
 public:
  Machine(const Program& program, const std::byte* arguments, std::int64_t max_nanoseconds)
      : program_(program),
        memory_(program.bytes / sizeof(CacheLine) + 1),
        registers_(memory_.data()->bytes),
        max_nanoseconds_(max_nanoseconds),
        nanoseconds_(launch_nanoseconds + std::ssize(memory_)) {
    for (const Program::Input& input : program.inputs) {
      std::uint64_t value = input.value;
      if (input.source == Program::Input::Source::argument)
        std::memcpy(&value, arguments + input.value, input.size);
      if (input.source == Program::Input::Source::array)
        value = reinterpret_cast<std::uintptr_t>(registers_ + input.value);
      set_first_two(input.where, input.size, value, value);
    }
    execute(program.start, 1);
  }

  Progress run(std::int64_t groups) {
    // The estimate waits for some evidence, as the first groups may do more than their share.
    constexpr std::int64_t sample_nanoseconds = 100'000;
    for (std::int64_t group = 0; group < groups; ++group) {
      const double expected = static_cast<double>(nanoseconds_) * static_cast<double>(groups);
      if (group > 0 && nanoseconds_ > sample_nanoseconds &&
          expected > static_cast<double>(max_nanoseconds_) * static_cast<double>(group))
        return {group, nanoseconds_};
      set_first_two(program_.group_index, 8, group, group);
      stores_.forget();
      try {
        execute(program_.group, 1);
      } catch (const std::bad_alloc&) {
        has_given_up_ = true;
      }
      if (has_given_up_) {
        stores_.undo();
        return {group, nanoseconds_};
      }
    }
    return {groups, nanoseconds_};
  }

 private:
  using Kind = Statement::Kind;
  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };

  template <class T>
  T get(Register where, int lane = 0) const {
    T value;
    std::memcpy(&value, registers_ + where + lane * sizeof(T), sizeof value);
    return value;
  }
  template <class T>
  void set(Register where, int lane, T value) {
    std::memcpy(registers_ + where + lane * sizeof(T), &value, sizeof value);
  }
  void set_first_two(Register where, int size, std::uint64_t first, std::uint64_t second) {
    with_word_of(size, [&]<class Word>(Word) {
      set(where, 0, static_cast<Word>(first));
      set(where, 1, static_cast<Word>(second));
    });
  }

  template <class Word>
  void spread(Register where) {
    Word value = get<Word>(where);
    const Word step = get<Word>(where, 1) - value;
    std::byte* const lanes = registers_ + where;
    for (std::size_t lane = 0; lane < register_lanes; ++lane, value += step)
      std::memcpy(lanes + lane * sizeof value, &value, sizeof value);
  }

  void widen(const Statement& it) {
    const std::int64_t first = get<std::int32_t>(it.a), second = get<std::int32_t>(it.a, 1);
    if (!std::in_range<std::int32_t>(first + (register_lanes - 1) * (second - first)))
      has_given_up_ = true;
    set_first_two(it.result, 8, first, second);
  }

  LaneMask lanes_where(const Statement& it) const {
    if (!it.is_varying) return get<std::uint8_t>(it.a) != 0 ? every_lane : 0;
    // The product gathers the lowest bits of eight bytes into its highest byte.
    constexpr std::uint64_t lowest_bits = 0x0101010101010101, gatherer = 0x0102040810204080;
    LaneMask lanes = 0;
    for (int i = 0; i < register_lanes / 8; ++i)
      lanes |= ((get<std::uint64_t>(it.a, i) & lowest_bits) * gatherer >> 56) << 8 * i;
    return lanes;
  }

  /// Calls `move(address, offset in the register, bytes)` for the elements of the active lanes.
  template <class Word, class Move>
  void access(const Statement& it, LaneMask active, const Move& move) {
    // Add as integers: the base address of a rolled or padded access may lie outside the block.
    const auto address_of = [base = get<std::uintptr_t>(it.a)](std::uint64_t index) {
      return std::bit_cast<std::byte*>(base + index * sizeof(Word));
    };
    const auto first = get<std::uint64_t>(it.b), step = get<std::uint64_t>(it.b, 1) - first;
    if (!it.is_varying && step == 1 && (active & (active + 1)) == 0) {
      if (active == every_lane) move(address_of(first), 0, register_lanes * sizeof(Word));
      else move(address_of(first), 0, std::countr_one(active) * sizeof(Word));
      return;
    }
    for_each_lane(active, [&](int lane) {
      const std::uint64_t index =
          it.is_varying ? get<std::uint64_t>(it.b, lane) : first + lane * step;
      move(address_of(index), lane * sizeof(Word), sizeof(Word));
      if (!it.is_varying) ++nanoseconds_;
    });
  }

  template <class Word>
  void move_words(const Statement& it, LaneMask active) {
    std::byte* const result = registers_ + it.result;
    const auto load = [&](const std::byte* address, std::size_t offset, std::size_t bytes) {
      std::memcpy(result + offset, address, bytes);
    };
    if (it.kind == Kind::spread) {
      spread<Word>(it.result);
    } else if (it.kind == Kind::load) {
      access<Word>(it, active, load);
    } else if (it.kind == Kind::load_uniform) {
      access<Word>(it, 1, load);
      set(it.result, 1, get<Word>(it.result));
    } else if (it.kind == Kind::store) {
      const std::less<const std::byte*> is_before;
      access<Word>(it, active, [&](std::byte* address, std::size_t offset, std::size_t bytes) {
        if (is_before(address, registers_) || !is_before(address, registers_ + program_.bytes))
          stores_.save(address, bytes);
        std::memcpy(address, registers_ + it.c + offset, bytes);
      });
    } else if (active == every_lane) {
      std::memmove(result, registers_ + it.a, register_lanes * sizeof(Word));
    } else {
      for_each_lane(active, [&](int lane) { set(it.result, lane, get<Word>(it.a, lane)); });
    }
  }

  void run_loop(const Statement& it, LaneMask active) {
    const LaneMask outer = continuing_;
    while (active != 0) {
      continuing_ = 0;
      active = execute(it.body, active);
      active = execute(it.otherwise, active | continuing_);
    }
    continuing_ = outer;
  }

  void run_lanes(const Statement& it) {
    const LaneMask outer = continuing_;
    const auto count = get<std::int64_t>(it.a);
    for (std::int64_t first = 0; first < count && !has_given_up_; first += register_lanes) {
      set_first_two(it.result, it.size, first, first + 1);
      execute(it.body, every_lane >> std::max<std::int64_t>(first + register_lanes - count, 0));
    }
    continuing_ = outer;
  }

  /// Returns the lanes that reach the end of the sequence.
  LaneMask execute(const Sequence& sequence, LaneMask active) {
    if (active == 0) return 0;
    nanoseconds_ += sequence.nanoseconds;
    if (nanoseconds_ > max_nanoseconds_) has_given_up_ = true;
    std::byte* const at = registers_;
    for (const Statement& it : sequence.statements) {
      if (it.kind == Kind::apply) {
        it.function(at + it.result, at + it.a, at + it.b, at + it.c);
        continue;
      }
      if (has_given_up_) return 0;
      switch (it.kind) {
        case Kind::when: {
          const LaneMask chosen = lanes_where(it), others = active & ~chosen;
          active = execute(it.body, active & chosen);
          active |= it.otherwise.statements.empty() ? others : execute(it.otherwise, others);
          if (active == 0) return 0;
          break;
        }
        case Kind::loop: run_loop(it, active); break;
        case Kind::lanes: run_lanes(it); break;
        case Kind::widen: widen(it); break;
        case Kind::vector_call:
          nanoseconds_ += get<std::int64_t>(it.a) * it.size / 4;
          it.call(it.vector_function, get<std::int64_t>(it.a), get<void*>(it.b),
                  it.c == it.b ? nullptr : get<void*>(it.c));
          break;
        case Kind::next_iteration: continuing_ |= active; return 0;
        case Kind::give_up: has_given_up_ = true; return 0;
        case Kind::leave_loop: return 0;
        default: with_word_of(it.size, [&]<class Word>(Word) { move_words<Word>(it, active); });
      }
    }
    return has_given_up_ ? 0 : active;
  }

  const Program& program_;
  std::vector<CacheLine> memory_;
  std::byte* registers_;
  UndoLog stores_;
  std::int64_t max_nanoseconds_;
  std::int64_t nanoseconds_;
  LaneMask continuing_ = 0;  ///< the lanes that have skipped the rest of this iteration
  bool has_given_up_ = false;
};

}  // namespace

Progress run(const Program& program, const std::byte* arguments, std::int64_t groups,
             std::int64_t max_nanoseconds) {
  const DefaultFloatMode float_mode;
  return Machine(program, arguments, max_nanoseconds).run(groups);
}

}  // namespace weft::detail::interpreter
