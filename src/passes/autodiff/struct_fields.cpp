// Linear functions and running sums of numbers, or of the floating fields of structs.
#include <algorithm>
#include <vector>

#include "passes/autodiff/added_slices.hpp"
#include "passes/autodiff/backward.hpp"
#include "support/text.hpp"
#include "weft/core/error.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

/// The real floating numbers in an element. A complex field gives two.
std::vector<RecordField> floating_fields(Type type) {
  std::vector<RecordField> found;
  for (const auto& [offset, field] : fields_of(type)) {
    for (int part = 0; can_vary(field) && part < size_of(field); part += align_of(field))
      found.push_back({offset + part, real_type(field)});
  }
  return found;
}

/// All the floating fields of a struct that has a 16-bit one, and otherwise none.
std::vector<RecordField> fields_to_widen(Type type) {
  if (!is_record(type)) return {};
  std::vector<RecordField> fields = floating_fields(type);
  if (std::ranges::none_of(fields, is_half, &RecordField::type)) fields.clear();
  return fields;
}

}  // namespace

Formula apply_linear(const Formulas& operands,
                     const std::function<Formula(const Formulas&)>& apply) {
  const Type type = operands[0]->type;
  if (!is_record(type)) return apply(operands);
  std::vector<RecordField> fields = floating_fields(type);
  Formula whole = scalar(false, type, "grad");
  // A struct of integers has a zero derivative, but `apply` must still give the result's shape.
  if (fields.empty()) fields.push_back({0, Type::b8});
  for (const auto& [offset, field] : fields) {
    Formulas parts = operands;
    for (Formula& part : parts) part = extract(part, offset, field);
    whole = insert(whole, offset, convert(apply(parts), field));
  }
  return whole;
}

void check_same_floats(Type record, int offset, Type part) {
  const std::vector<RecordField> materialised = floating_fields(record);
  for (const RecordField& read : floating_fields(part)) {
    const int start = offset + read.offset;
    for (const auto& [own_start, own] : materialised) {
      if (own != read.type && start < own_start + size_of(own) &&
          own_start < start + size_of(read.type)) {
        throw Unsupported(
            text("grad: reinterpreting between {} and {} has no derivative. Use cast.",
                 name_of(own), name_of(read.type)));
      }
    }
  }
}

Formulas start_sum(const Formula& x) {
  Formulas parts;
  for (const auto& [offset, field] : fields_to_widen(x->type))
    parts.push_back(convert(extract(x, offset, field), sum_type(field)));
  if (parts.empty()) parts.push_back(convert(x, sum_type(x->type)));
  return parts;
}

Formulas add_to_sum(Formulas total, const Formula& x) {
  Formulas parts = start_sum(x);
  if (total.empty()) return parts;
  for (std::size_t i = 0; i < total.size(); ++i) {
    total[i] = apply_linear({total[i], parts[i]}, [](const Formulas& both) {
      const Formula sum = plus_slices(both[0], both[1]);
      return sum ? sum : operate(Op::add, both[0], both[1]);
    });
  }
  return total;
}

Formula finish_sum(const Formulas& total, Type type) {
  const std::vector<RecordField> fields = fields_to_widen(type);
  if (fields.empty()) return total[0];
  Formula whole = scalar(false, type, "grad");
  for (std::size_t i = 0; i < fields.size(); ++i)
    whole = insert(whole, fields[i].offset, convert(total[i], fields[i].type));
  return whole;
}

}  // namespace weft::detail
