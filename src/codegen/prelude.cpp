// Expands spellings, and collects the definitions that precede a kernel.
#include "codegen/prelude.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/spelling.hpp"
#include "support/text.hpp"

namespace weft::detail::ir {
namespace {

constexpr std::string_view widen_bf16 =
    "union { u32 bits; f32 real; } x = {(u32)a << 16};\nreturn x.real;";
constexpr std::string_view narrow_bf16 =
    "union { f32 real; u32 bits; } x = {a};\n"
    "return a != a ? x.bits >> 16 | 0x40u : (x.bits + 0x7fffu + (x.bits >> 16 & 1)) >> 16;";

/// From sm_80 on, this takes one instruction. The form for a pair runs on a faster unit.
constexpr std::string_view narrow_bf16_on_ampere =
    "u32 pair;\nasm(\"cvt.rn.bf16x2.f32 %0, %1, %1;\" : \"=r\"(pair) : \"f\"(a));\nreturn pair;";

/// GCC 12 fuses products into neighbouring sums and differences, whatever -ffp-contract says.
constexpr std::string_view rounding_barrier =
    "#if __GNUC__ == 12\n#define ROUNDED __builtin_assoc_barrier\n#else\n#define ROUNDED\n#endif\n";

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::string floating_text(double value, Type type) {
  std::string digits =
      type == Type::f32 ? text("{}", static_cast<float>(value)) : text("{}", value);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  if (type == Type::f32) digits += 'f';
  return std::signbit(value) ? "(" + digits + ")" : digits;
}

}  // namespace

Prelude::Prelude(const Target& target) : target_(target), words_(words_of(target.dialect)) {
  source_ =
      text("typedef {} b8;\n", words_.boolean) +
      "typedef signed char i8;\ntypedef short i16;\ntypedef int i32;\ntypedef long long i64;\n"
      "typedef unsigned char u8;\ntypedef unsigned short u16, f16, bf16;\n"
      "typedef unsigned u32;\ntypedef unsigned long long u64;\ntypedef float f32;\ntypedef double "
      "f64;\n";
}

std::string Prelude::literal(Type type, std::uint64_t bits) {
  if (type == Type::f32 || type == Type::f64) {
    const double value = type == Type::f32 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                                           : std::bit_cast<double>(bits);
    if (std::isfinite(value)) return floating_text(value, type);
    return bitcast(integer_type(false, size_of(type)), type, text("{:#x}", bits));
  }
  if (bits >> 31 != 0 || (is_signed(type) && bits >> (8 * size_of(type) - 1) != 0)) {
    return text("({}){:#x}", short_name(type), bits);
  }
  if (size_of(type) == 8) return text("{}{}", bits, is_signed(type) ? "LL" : "ULL");
  return text("{}{}", bits, type == Type::u32 ? "u" : "");
}

std::string Prelude::math_function(std::string_view name, Type type) {
  std::string plain = text("{}{}", name, type == Type::f32 ? "f" : "");
  if (target_.dialect == Dialect::cuda) return plain;
  if (is_one_of(name,
                {"sqrt", "fabs", "fma", "floor", "ceil", "trunc", "rint", "copysign", "ldexp"}))
    return "__builtin_" + plain;
  const bool on_host = target_.dialect == Dialect::c;
  std::string symbol = on_host ? "libm_" + plain : text("__ocml_{}_{}", name, short_name(type));
  if (!is_new(symbol)) return symbol;
  const bool binary = is_one_of(name, {"atan2", "hypot", "pow", "fmod", "nextafter"});
  const std::string signature = text("{0} {1}({0}{2})", short_name(type), symbol,
                                     binary ? text(", {}", short_name(type)) : "");
  // Under its own name, a C compiler would evaluate a call on a constant, and round differently
  // from the library. A captured number is a constant only until it changes, so a restarted run
  // would then differ from an unbroken one.
  source_ += on_host ? text("{} __asm__(\"{}\") __attribute__((const));\n", signature, plain)
                     : text("extern \"C\" __attribute__((device)) {};\n", signature);
  return symbol;
}

std::string Prelude::expand(std::string_view spelling, Type type, Operands operands) {
  constexpr std::string_view letters =
      "@abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  std::string result;
  while (!spelling.empty()) {
    const std::string_view word =
        spelling.substr(0, std::max<std::size_t>(spelling.find_first_not_of(letters), 1));
    spelling.remove_prefix(word.size());
    if (is_one_of(word, {"a", "b", "c"})) result += operands[word[0] - 'a'];
    else if (word == "T") result += short_name(type);
    else if (word == "U") result += size_of(type) == 8 ? "u64" : "u32";
    else if (word.ends_with("WAVE"))
      result += replace_all(std::string(word), "WAVE", std::to_string(target_.subgroup_width));
    else if (word == "BITS") result += std::to_string(8 * size_of(type));
    else if (word == "LARGEST")
      result += type == Type::f32 ? "0x1.fffffep127f" : "0x1.fffffffffffffp1023";
    else if (word[0] == '@' && word.ends_with("_f64"))
      result += math_function(word.substr(1, word.size() - 5), Type::f64);
    else if (word[0] == '@' && word.size() > 1) result += math_function(word.substr(1), type);
    else result += word;
  }
  return result;
}

std::string Prelude::invoke(const std::string& name, std::string_view spelling, Type type,
                            Type result, Operands operands, std::string_view attributes) {
  if (spelling.find("return") == std::string_view::npos) return expand(spelling, type, operands);
  if (is_new(name)) {
    const std::string formals[] = {"a", "b", "c"};
    std::vector<std::string> parameters;
    parameters.reserve(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i)
      parameters.push_back(text("{} {}", short_name(type), formals[i]));
    const std::string body = replace_all(expand(spelling, type, formals), "\n", "\n  ");
    source_ += text("\n{} {} {} {}({}) {{\n  {}\n}}\n", words_.function, attributes,
                    short_name(result), name, join(parameters, ", "), body);
  }
  return text("{}({})", name, join({operands.begin(), operands.end()}, ", "));
}

std::string Prelude::operation(Op op, Type type, Operands operands, bool out_of_line) {
  std::string spelling(spelling_of(op, type));
  if (!library_function(op, type).empty()) {
    spelling += text("({})", std::string_view("a, b, c").substr(0, 3 * operands.size() - 2));
  }
  if (const std::string_view own = corrected_spelling_of(op, type, target_.dialect); !own.empty())
    spelling = own;
  if (op == Op::bitwise_count && is_unsigned(type) && !words_.count_bits[0].empty())
    spelling = words_.count_bits[size_of(type) / 8];
  if (target_.dialect == Dialect::c && kind_of(type) == Kind::floating &&
      spelling.starts_with("a * ")) {
    if (is_new("ROUNDED")) source_ += rounding_barrier;
    spelling = text("ROUNDED({})", spelling);
  }
  if (out_of_line && spelling.find("return") == std::string::npos)
    spelling = text("return {};", spelling);
  return defined_operation(op, type, operands, out_of_line, [&] { return spelling; });
}

std::string Prelude::defined_operation(Op op, Type type, Operands operands, bool out_of_line,
                                       const std::function<std::string()>& body) {
  const std::string name =
      text("{}_{}{}", rule_of(op).name, short_name(type), out_of_line ? "_call" : "");
  const bool is_known = is_special(op) && defined_.contains(name);
  return invoke(name, is_known ? "return" : body(), type, result_type(op, type), operands,
                out_of_line ? "__attribute__((noinline))" : "inline");
}

std::string Prelude::plain_operation(Op op, Operands operands) {
  const std::string_view spelling = op == Op::sqrt   ? words_.plain_sqrt
                                    : op == Op::exp2 ? words_.plain_exp2
                                                     : words_.plain_fmax;
  return invoke(text("plain_{}", rule_of(op).name), spelling, Type::f32, Type::f32, operands);
}

std::string Prelude::conversion(Type from, Type to, const std::string& operand) {
  std::string spelling = text("({})a", short_name(to));
  if (to == Type::b8) {
    spelling = "a != 0";
  } else if (from == Type::f16 && to == Type::f64) {
    spelling = R"(f64 wide;
asm("cvt.f64.f16 %0, %1;" : "=d"(wide) : "h"(a));
return wide;)";
  } else if (from == Type::f64 && to == Type::f16) {
    spelling = R"(f16 narrow;
asm("cvt.rn.f16.f64 %0, %1;" : "=h"(narrow) : "d"(a));
return narrow;)";
  } else if (is_half(from)) {
    spelling = from == Type::f16 ? words_.widen_f16 : widen_bf16;
  } else if (is_half(to)) {
    spelling = to == Type::f16 ? words_.narrow_f16 : narrow_bf16;
    if (to == Type::bf16 && target_.dialect == Dialect::cuda)
      spelling =
          text("#if __CUDA_ARCH__ >= 800\n{}\n#else\n{}\n#endif", narrow_bf16_on_ampere, spelling);
  } else if (kind_of(from) == Kind::floating && kind_of(to) == Kind::integer) {
    const int bits = 8 * size_of(to) - (is_signed(to) ? 1 : 0);
    const std::uint64_t largest = ~std::uint64_t{0} >> (64 - bits);
    // Fractions are replaced by 0 first. Otherwise GCC turns a cast to an integer and back into
    // `trunc`, which may give -0.
    spelling = text(
        "const T low = {1};\nreturn a >= (T)0x1p{2} ? ({0}){3:#x} : ({0})(a > 0 ? a : a <= -1 ? "
        "(a > low ? a : low) : (T)0);",
        short_name(to), is_signed(to) ? text("-0x1p{}", bits) : "0", bits, largest);
  }
  return invoke(text("{}_to_{}", short_name(from), short_name(to)), spelling, from, to,
                {&operand, 1});
}

std::string Prelude::bitcast(Type from, Type to, const std::string& operand) {
  return invoke(text("{}_as_{}", short_name(from), short_name(to)),
                text("union {{ T from; {} to; }} x = {{a}};\nreturn x.to;", short_name(to)), from,
                to, {&operand, 1});
}

std::string Prelude::shuffle(Operands operands) {
  return expand(words_.shuffle, Type::u32, operands);
}

std::string Prelude::ballot_on_host(std::string_view vote, Operands operands, int group_size) {
  return expand(text("({{ u64 votes = 0; for (i32 k = b - b % {0}; k < b - b % {0} + {0} && k < "
                     "{1}; ++k) votes |= (u64){2} << k % {0}; votes; }})",
                     target_.subgroup_width, group_size, vote),
                Type::b8, operands);
}

std::string Prelude::ballot(Operands operands, int group_size) {
  if (operands.size() == 2) return ballot_on_host("a[k]", operands, group_size);
  return expand(words_.ballot, Type::b8, operands);
}

std::string Prelude::match(Operands operands, int group_size) {
  if (operands.size() == 2) return ballot_on_host("(a[k] == a[b])", operands, group_size);
  // One ballot for each bit. NVIDIA's own match instruction takes time for each distinct value.
  const std::string names[] = {"a", "bit"};
  return invoke("match",
                text("u{0} peers = -1;\n#pragma unroll\nfor (u32 bit = 1; bit < 256; bit *= 2) "
                     "peers &= {1};\nreturn peers;",
                     target_.subgroup_width,
                     invoke("agreement", words_.agreement, Type::u32, Type::u32, names)),
                Type::u32, Type::u64, operands);
}

std::string Prelude::atomic(AtomicKind kind, Type type, Operands operands, bool is_used,
                            bool is_global) {
  if (kind >= AtomicKind::bit_and && is_global && !target_.has_bitwise_atomics()) {
    const char* symbol = kind == AtomicKind::bit_and ? "&" : kind == AtomicKind::bit_or ? "|" : "^";
    const std::string all[] = {operands[0], operands[1], symbol};
    return expand(words_.bitwise_atomic_loop, type, all);
  }
  // A load whose value is unused only brings its memory into the cache.
  if (kind == AtomicKind::load && !is_used && target_.dialect == Dialect::c)
    return expand("(__builtin_prefetch(a, 0, 2), 0)", type, operands);
  const bool adds_integers = kind == AtomicKind::add && kind_of(type) == Kind::integer;
  if (kind == AtomicKind::add && !adds_integers && is_new("floating atomics"))
    source_ += words_.before_floating_atomics;
  if (kind == AtomicKind::add && type == Type::f32 && !words_.atomic_add_f32.empty()) {
    const std::string all[] = {operands[0], operands[1], is_used ? "true" : "false"};
    return expand(words_.atomic_add_f32, type, all);
  }
  return expand(words_.atomics[adds_integers ? 0 : 1 + static_cast<int>(kind)], type, operands);
}

std::string Prelude::vector_function(Op op, Type type) {
  std::string name = text("{}_all_{}", rule_of(op).name, short_name(type));
  if (!is_new(name)) return name;
  const std::string vector = text("{}_vector", short_name(type));
  if (is_new(vector)) {
    source_ += text("typedef {} {} __attribute__((vector_size({})));\n", short_name(type), vector,
                    target_.vector_bytes);
  }
  const bool binary = rule_of(op).arity == 2;
  const auto second = [&](const std::string& part) { return binary ? ", " + part : std::string(); };
  const std::string symbol = vector_symbol(
      text("{}{}", library_function(op, type), type == Type::f32 ? "f" : ""), target_.vector_bytes);
  source_ += text("\n{0} {1}({0}{2});\n", vector, symbol, second(vector));
  source_ += text("static void {}(i64 count, {}* a{}) {{\n", name, short_name(type),
                  second(text("{}* b", short_name(type))));
  source_ += text("  for (i64 i = count; i % {} != 0; ++i) a[i] = a[0]{};\n",
                  target_.vector_bytes / size_of(type), second("b[i] = b[0]"));
  source_ += text(
      "  for (i64 i = 0; i < count; i += {0}) *({1}*)(a + i) = {2}(*({1}*)(a + i){3});\n}}\n",
      target_.vector_bytes / size_of(type), vector, symbol, second(text("*({}*)(b + i)", vector)));
  return name;
}

std::string Prelude::vector_type(Type type, std::size_t count) {
  std::string name = text("{}x{}", short_name(type), count);
  if (!is_new(name)) return name;
  const std::size_t bytes = count * size_of(type);
  const char* alignment =
      target_.dialect == Dialect::cuda ? "__align__({})" : "__attribute__((aligned({})))";
  source_ +=
      text("typedef struct {} {{ {} at[{}]; }} {};\n",
           replace_all(alignment, "{}", std::to_string(bytes)), short_name(type), count, name);
  return name;
}

}  // namespace weft::detail::ir
