// The CPU's interpreter against compiled code, bit for bit. test_interpreted.py has whole programs.
#include <cstring>
#include <random>

#include "codegen/builder.hpp"
#include "codegen/emit.hpp"
#include "device/driver/cpu/host.hpp"
#include "exec/interpreter/program.hpp"
#include "support.hpp"
#include "support/tally.hpp"
#include "toolchain/compiler.hpp"

namespace test::interpreted {
namespace {

namespace ir = detail::ir;
using detail::Op;
using detail::Type;

class Interpreter : public testing::Test {
 protected:
  void SetUp() override {
    if (!default_device().is_cpu() || !detail::interpreter::has_lane_functions())
      GTEST_SKIP() << "this device interprets nothing";
  }
};

/// Special values first, and then random bits, small whole numbers and moderate fractions.
template <class Word>
std::vector<Word> sample_words(Type type, std::size_t count, std::mt19937_64& engine) {
  using Real = std::conditional_t<sizeof(Word) == 8, double, float>;
  using Limits = std::numeric_limits<Real>;
  const auto word_of = [&](double number) {
    Word word{};
    const auto real = static_cast<Real>(number);
    if (type == Type::f32 || type == Type::f64) std::memcpy(&word, &real, sizeof word);
    else if (std::abs(number) < 0x1p62) word = static_cast<Word>(std::llround(number));
    return word;
  };
  constexpr Word top = Word{1} << (8 * sizeof(Word) - 1);
  std::vector<Word> special{top, static_cast<Word>(top - 1), 1};
  for (const double size : {0.0, 0.5, 1.0, 2.5, 64.0, 65520.0, 0x1p31, 0x1p63,
                            double{Limits::max()}, double{Limits::infinity()}})
    special.insert(special.end(), {word_of(size), word_of(-size)});
  std::vector<Word> words(count);
  for (Word& word : words) {
    const std::uint64_t choice = engine() % 4;
    const double number = static_cast<double>(engine() % 140) - 70;
    word = choice == 0   ? special[engine() % special.size()]
           : choice == 1 ? static_cast<Word>(engine())
                         : word_of(choice == 2 ? number : number / 7);
    if (type == Type::b8) word &= 1;
  }
  return words;
}

/// One kernel applies all the operations and conversions that the interpreter has for the type.
template <class Word>
void check_operations(Type type) {
  SCOPED_TRACE(ir::short_name(type));
  constexpr int lanes = 6007;
  ir::Builder out("all_operations", 1);
  const ir::Value in = out.parameter("in", type, ir::Passing::read_pointer);
  const ir::Value results = out.parameter("out", Type::u64, ir::Passing::write_pointer);
  std::vector<std::string> names;
  out.lanes(out.constant(Type::i64, lanes), lanes, [&](ir::Value lane) {
    const auto keep = [&](const std::string& name, ir::Value value) {
      const Type own = value.type();
      if (own == Type::f32 || own == Type::f64)
        value = ir::select(ir::call(Op::isnan, {value}), 12345, value);
      if (own != Type::b8) value = out.bitcast(value, detail::integer_type(false, size_of(own)));
      out.store(results, lane + lanes * std::ssize(names), out.convert(value, Type::u64));
      names.push_back(name);
    };
    const std::vector<ir::Value> values =
        listed(3, [&](int i) { return out.load(in, lane + i * lanes); });
    const char letter = is_half(type) ? '-' : "bif"[static_cast<int>(kind_of(type))];
    for (Op op = Op::add; op < Op::make_complex; op = static_cast<Op>(static_cast<int>(op) + 1)) {
      const detail::OpRule& rule = rule_of(op);
      if (op != Op::where && std::strchr(rule.types, letter) != nullptr &&
          detail::interpreter::lane_operation(op, type))
        keep(rule.name, out.apply(op, std::span(values).first(rule.arity)));
    }
    for (Type to = Type::b8; to <= Type::f64; to = static_cast<Type>(static_cast<int>(to) + 1)) {
      if (detail::interpreter::lane_conversion(type, to))
        keep(ir::short_name(to), out.convert(values[0], to));
    }
  });
  const ir::Kernel kernel = out.finish();

  std::mt19937_64 engine(from_environment("WEFT_TEST_SEED", 0));
  const std::vector<Word> inputs = sample_words<Word>(type, 3 * lanes, engine);
  std::vector<std::uint64_t> expected(names.size() * lanes), found(expected.size(), 1);
  const auto arguments_for = [&](std::vector<std::uint64_t>& outputs) {
    return std::bit_cast<std::array<std::byte, 24>>(
        std::array<const void*, 3>{nullptr, inputs.data(), outputs.data()});
  };
  const detail::Target& target = detail::host_target();
  detail::HostModule(detail::binary_for(ir::emit(kernel, target), target), kernel.name)
      .run(arguments_for(expected).data(), 1);
  const auto program = detail::interpreter::translate(kernel, target);
  ASSERT_TRUE(program.has_value());
  ASSERT_EQ(run(program.value(), arguments_for(found).data(), 1, INT64_MAX).groups, 1);
  const std::size_t at = std::ranges::mismatch(found, expected).in1 - found.begin();
  ASSERT_EQ(at, found.size()) << names[at / lanes] << " of the bits " << +inputs[at % lanes] << ", "
                              << +inputs[lanes + at % lanes];
}

TEST_F(Interpreter, ComputesEachOperationAsCompiledCodeDoes) {
  for (const Type type : {Type::b8, Type::i8, Type::u8}) check_operations<std::uint8_t>(type);
  for (const Type type : {Type::i16, Type::u16, Type::f16, Type::bf16})
    check_operations<std::uint16_t>(type);
  for (const Type type : {Type::i32, Type::u32, Type::f32}) check_operations<std::uint32_t>(type);
  for (const Type type : {Type::i64, Type::u64, Type::f64}) check_operations<std::uint64_t>(type);
}

/// Returns how many launches were interpreted.
template <class Compute>
std::int64_t expect_same_bits(const Compute& compute) {
  const auto bits_with = [&](const char* interpret) {
    const ScopedSetting setting("WEFT_INTERPRET", interpret);
    return reinterpret<std::uint64_t>(Array<double>(compute())).to_vector();
  };
  const std::int64_t before = detail::tally.interpreted;
  const std::vector<std::uint64_t> found = bits_with("2");
  const std::int64_t after = detail::tally.interpreted;
  EXPECT_EQ(found, bits_with("0"));
  EXPECT_EQ(detail::tally.interpreted, after);
  return after - before;
}

/// Records nested branches, loops and jumps on which the items disagree. A body is recorded more
/// than once, so each statement makes its choices from a seed of its own.
class RandomControl {
 public:
  RandomControl(const GroupItem& it, const Ref<const double>& table) : it_(it), table_(table) {}

  Val<double> result(unsigned seed) {
    for (int slot = 0; slot < 4; ++slot) own_(slot) = slot;
    block(2 * seed, 3, false, it_.index(0));
    values_[0] = seed % 2 == 0 ? it_.reduce(values_[0], std::plus()) : sin(values_[1]);
    block(2 * seed + 1, 2, false, it_.index(0));
    return values_[0] + values_[1] * own_(it_.index(0) % 4);
  }

 private:
  using Int = Val<std::int64_t>;

  void block(unsigned seed, int depth, bool in_loop, const Int& counter) {
    std::mt19937 engine(seed);
    for (int i = 0; i < 2; ++i) statement(engine(), depth - 1, in_loop, counter);
  }

  void statement(unsigned seed, int depth, bool in_loop, const Int& counter) {
    std::mt19937 engine(seed);
    const auto below = [&](int count) { return static_cast<int>(engine() % count); };
    const Int index = below(2) == 0 ? counter % 50 * 3 : (counter * counter + it_.index(0)) % 150;
    const Val<double> sum = values_[below(2)] * table_(index) + own_(counter % 4);
    const Val<double> v = sum / (1 + abs(sum));
    const auto body = [&](const Int& k) { block(seed + 1, depth, true, k); };
    const int choice = below(depth > 0 ? 10 : 4);
    if (choice == 0) {
      own_((counter + 1) % 4) = v;
    } else if (choice == 1 && in_loop) {
      when(v > 0.6, below(2) == 0 ? break_loop : continue_loop);
    } else if (choice < 4) {
      values_[choice % 2] = v;
    } else if (choice < 6) {
      when(v > 0.4, [&] { block(seed + 1, depth, in_loop, counter); }).otherwise([&] {
        block(seed + 2, depth, in_loop, counter);
      });
    } else if (choice < 9) {
      loop(choice == 6 ? counter % 3 : Int(0), choice == 7 ? it_.index(0) % 7 : Int(5), body);
    } else {
      Int left = counter % 5;
      loop_while([&] { return left > 0; }, [&] { body(left -= 1); });
    }
  }

  const GroupItem& it_;
  const Ref<const double>& table_;
  std::array<Val<double>, 2> values_{table_(it_.index(0)), 0.5};
  Ref<double> own_ = it_.private_array<double>({4});
};

TEST_F(Interpreter, RunsRandomKernelsAsCompiledCodeDoes) {
  const unsigned first = 1000 * from_environment("WEFT_TEST_SEED", 0);
  for (unsigned seed = first; seed < first + 4 * from_environment("WEFT_TEST_ROUNDS", 1); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 engine(seed);
    const Array<double> table =
        array(listed(150, [&](int /*i*/) { return static_cast<double>(engine()) / 0x1p31 - 1; }));
    const auto made = kernel([seed](GroupItem it, Ref<const double> in, Ref<double> out) {
      out(it.index(0)) = RandomControl(it, in).result(seed);
    });
    const auto compute = [&] {
      Array<double> out = empty<double>({150});
      made.launch({150}, {75}, table, out);
      return out;
    };
    EXPECT_EQ(expect_same_bits(compute), 1);
  }
}

// Each of these meets its surprise in the middle of a late group, after storing in place.
TEST_F(Interpreter, LeavesNaNsAndErrorsToCompiledCode) {
  constexpr int count = 100'000, late = 77'777;
  expect_same_bits([] {
    Array<double> x = counted<double>({count});
    x(late) = -std::numeric_limits<double>::quiet_NaN();
    x(late + 1) = -1.0;
    x = 1.25 - sqrt(x) * -x;
    return x;
  });

  const ScopedSetting setting("WEFT_INTERPRET", "2");
  Array<int> x = counted<int>({count}), indices = zeros<int>({count});
  indices(late) = 3;
  const int* elements = std::as_const(x).data();
  const auto add = kernel([](Item it, Ref<int> to, Ref<const int> table, Ref<const int> at) {
    to(it.index(0)) += table(at(it.index(0)));
  });
  EXPECT_REFUSED(add.launch({count}, x, array({5, 6, 7}), indices), IndexError, "3");
  for (int i = 0; i < late; ++i) ASSERT_EQ(elements[i], i + 5);
}

}  // namespace
}  // namespace test::interpreted
