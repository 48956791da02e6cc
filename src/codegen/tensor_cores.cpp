// Builds the instructions on fragments, and spells them in each dialect.
#include "codegen/tensor_cores.hpp"

#include "codegen/prelude.hpp"
#include "support/text.hpp"

namespace weft::detail::ir {
namespace {

constexpr std::string_view nvidia_product = R"(f32x4 d;
asm("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%10, %11, %12, %13}};"
    : "=f"(d.at[0]), "=f"(d.at[1]), "=f"(d.at[2]), "=f"(d.at[3])
    : "r"(w0), "r"(w1), "r"(w2), "r"(w3), "r"(w4), "r"(w5), "f"(s0), "f"(s1), "f"(s2), "f"(s3));
return d;)";

constexpr std::string_view amd_product = R"(typedef u32 words __attribute__((ext_vector_type(2)));
typedef {0} halves __attribute__((ext_vector_type(4)));
typedef f32 floats __attribute__((ext_vector_type(4)));
const words left = {{w0, w1}}, right = {{w2, w3}};
const floats sums = {{s0, s1, s2, s3}};
return __builtin_bit_cast(f32x4, __builtin_amdgcn_mfma_f32_16x16x16{1}(
    __builtin_bit_cast(halves, left), __builtin_bit_cast(halves, right), sums, 0, 0, 0));)";

constexpr std::string_view nvidia_load = R"(u32x4 d;
asm volatile("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{%0, %1, %2, %3}}, [%4];"
    : "=r"(d.at[0]), "=r"(d.at[1]), "=r"(d.at[2]), "=r"(d.at[3])
    : "r"((u32)__cvta_generic_to_shared(row)) : "memory");
return d;)";

constexpr std::string_view plain_load = R"(u32x4 d = {{{{0}}}};
const i32 lane = item % 32;
for (i32 block = 0; block < 4; ++block) {{
  for (i32 half = 0; half < 2; ++half) {{
    const i32 across = lane / 4, along = lane % 4 * 2 + half;
    const u16* row = memory + {};
    if ((u64)row % 16 != 0) __builtin_trap();
    d.at[block] |= (u32)row[{}] << 16 * half;
  }}
}}
return d;)";

}  // namespace

std::vector<Value> packed_in_pairs(std::span<const Value> elements) {
  Builder& out = *elements[0].builder;
  const auto bits = [&](Value x) { return out.convert(out.bitcast(x, Type::u16), Type::u32); };
  std::vector<Value> words;
  for (std::size_t i = 0; i < elements.size(); i += 2)
    words.push_back(bits(elements[i]) | bits(elements[i + 1]) << 16);
  return words;
}

std::vector<Value> multiply_fragments(Type type, std::span<const Value> left,
                                      std::span<const Value> right, std::span<const Value> sums) {
  Instruction product{Code::multiply_fragments, Type::f32, {}, static_cast<std::uint64_t>(type)};
  for (const std::span<const Value> part : {left, right, sums}) {
    for (const Value& value : part) product.operands.push_back(value.id);
  }
  return left[0].builder->elements_of(std::move(product), FragmentLayout::sum_elements);
}

std::vector<Value> load_fragments(Value memory, Value index, bool transposes) {
  Builder& out = *memory.builder;
  const Operands operands = operand_list({memory.id, out.convert(index, Type::i32).id});
  return out.elements_of({Code::load_fragments, Type::u32, operands, transposes ? 1U : 0U}, 4);
}

std::string Prelude::define_and_call(const std::string& signature, std::string_view body,
                                     const std::string& name, Operands operands) {
  if (is_new(name)) {
    source_ += text("\n{} inline {} {{\n  {}\n}}\n", words_.function, signature,
                    replace_all(std::string(body), "\n", "\n  "));
  }
  return text("{}({})", name, join({operands.begin(), operands.end()}, ", "));
}

// Each sum's row and column are spread over four lanes, with two words in each.
std::string Prelude::plain_fragment_product(Type type, int left_words) {
  const bool on_host = target_.dialect == Dialect::c, is_wide = left_words == 2;
  const auto fetched = [&](int word, const char* lane) {
    const std::string from[] = {text("w{}", word), text("(first + {})", lane)};
    return on_host ? text("{}[{}]", from[0], from[1]) : shuffle(from);
  };
  const auto half = [&](const char* bits) { return conversion(type, Type::f32, bits); };
  std::string body = text("const i32 lane = {0} % {1}, first = {0} - lane;\n",
                          on_host ? "item" : words_.item_index, is_wide ? 64 : 32);
  body += "for (i32 t = 0; t < 4; ++t) {\n  u32 x, y;\n  i32 row, column;\n";
  for (int sum = 0; sum < FragmentLayout::sum_elements; ++sum) {
    body += is_wide
                ? text("  row = lane / 16 * 4 + {} + 16 * t, column = lane % 16 + 16 * t;\n", sum)
                : text("  row = lane / 4 * 4 + t, column = lane % 4 * 8 + {} + t;\n", sum % 2 * 4);
    for (int word = 0; word < 2; ++word) {
      body += text("  x = {}, y = {};\n", fetched(is_wide ? word : 2 * word + sum / 2, "row"),
                   fetched(left_words + word, "column"));
      body += text("  s{} += {} * {} + {} * {};\n", sum, half("(u16)x"), half("(u16)y"),
                   half("(u16)(x >> 16)"), half("(u16)(y >> 16)"));
    }
  }
  return body + "}\nconst f32x4 d = {{s0, s1, s2, s3}};\nreturn d;";
}

std::string Prelude::fragment_product(Type type, Operands operands) {
  const bool on_host = target_.dialect == Dialect::c, is_brain = type == Type::bf16;
  const int words = static_cast<int>(operands.size()) - FragmentLayout::sum_elements - on_host;
  const std::string name = text("multiply_fragments_{}", short_name(type));
  std::string signature = text("{} {}(", vector_type(Type::f32, 4), name);
  for (int word = 0; word < words; ++word)
    signature += text("{} w{}, ", on_host ? "const u32*" : "u32", word);
  signature += text("f32 s0, f32 s1, f32 s2, f32 s3{})", on_host ? ", i32 item" : "");

  // The simulator's kernels are also compiled for targets whose subgroups have another width.
  const int left_words = words - FragmentLayout::right_elements / 2;
  const bool is_native = !on_host && target_.has_tensor_cores() &&
                         2 * left_words == FragmentLayout{target_.subgroup_width}.left_elements();
  const std::string body =
      !is_native ? plain_fragment_product(type, left_words)
      : target_.dialect == Dialect::cuda
          ? text(nvidia_product, short_name(type))
          : text(amd_product, is_brain ? "short" : "_Float16", is_brain ? "bf16_1k" : "f16");
  return define_and_call(signature, body, name, operands);
}

std::string Prelude::fragment_load(bool transposes, Operands operands) {
  const std::string name = transposes ? "load_transposed_fragments" : "load_fragments";
  const std::string head = text("{} {}", vector_type(Type::u32, 4), name);
  // Only the simulator's kernels, which may be compiled for any target, reach the plain form.
  if (target_.dialect != Dialect::cuda) {
    const bool on_host = target_.dialect == Dialect::c;
    const std::string from[] = {
        "start", text("(item - lane + 8 * block + {})", transposes ? "along" : "across")};
    const std::string start = on_host ? text("{}[{}]", from[0], from[1]) : shuffle(from);
    std::vector<std::string> all(operands.begin(), operands.end());
    if (!on_host) all.emplace_back(words_.item_index);
    return define_and_call(
        text("{}(const u16* memory, {} start, i32 item)", head, on_host ? "const i32*" : "i32"),
        text(plain_load, start, transposes ? "across" : "along"), name, all);
  }
  const std::string row = text("{} + {}", operands[0], operands[1]);
  return define_and_call(head + "(const u16* row)", text(nvidia_load, transposes ? ".trans" : ""),
                         name, {&row, 1});
}

}  // namespace weft::detail::ir
