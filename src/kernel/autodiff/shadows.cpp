// Reads and writes signals in shadow memory, and converts shadows to and from the graph's form.
#include "kernel/autodiff/shadows.hpp"

#include <algorithm>

#include "support/integers.hpp"

namespace weft::detail::portable {
namespace {

Formulas reals_in(const Formula& array) {
  if (is_complex(array->type)) return {call(Op::real, array), call(Op::imag, array)};
  if (!is_record(array->type)) return {array};
  Formulas parts;
  for (const auto& [offset, type] : reals_of(array->type))
    parts.push_back(extract(array, offset, type));
  return parts;
}

Formula from_reals(const Formulas& parts, Type type) {
  if (is_complex(type)) return call(Op::make_complex, parts[0], parts[1]);
  if (!is_record(type)) return convert(parts[0], type);
  Formula whole = scalar(false, type, "grad");
  for (auto part = parts.begin(); const auto& [offset, field] : reals_of(type))
    whole = insert(whole, offset, convert(*part++, field));
  return whole;
}

}  // namespace

Shadow Shadow::declared(Builder& out, Type type, const Shape& shape) {
  const Type wide = sum_type(type);
  Shadow made(out, type, out.declare(wide, shape, dead_signal(wide)));
  if (shape.empty()) made.flag_ = out.variable(truth(false));
  return made;
}

Shadow Shadow::local(Builder& out, Type type, const Shape& shape) {
  const Shadow made(out, type, out.add_array({Array::Space::local, sum_type(type), shape}));
  share_out(out, shape, [&](const Formula& /*number*/, const Formulas& indices) {
    made.write({0, indices}, type, {});
  });
  return made;
}

Shadow Shadow::operand(Builder& out, const Array& primal, const Shape& shape, bool is_encoded) {
  Shadow made(out, primal.type,
              out.add_array({Array::Space::operand, shadow_type(primal.type), shape, primal.path}));
  made.is_encoded_ = is_encoded;
  made.is_broadcast_ = shape != primal.shape;
  return made;
}

Access Shadow::place_of(const Access& at) const {
  const Array own = out_->array(values_);
  Access place{values_, {}, at.offset, at.is_checked && !own.shape.empty()};
  for (int axis = 0; axis < own.shape.rank(); ++axis)
    place.indices.push_back(is_broadcast_ && own.shape[axis] == 1 ? integer(0) : at.indices[axis]);
  if (is_record(primal_) && own.type != primal_) {
    const std::vector<RecordField> reals = reals_of(primal_);
    const auto found = std::ranges::find(reals, at.offset, &RecordField::offset);
    place.offset = reals_of(own.type)[found - reals.begin()].offset;
  }
  return place;
}

Formula Shadow::stored(const Signal& signal, Type type) const {
  if (!signal.value) return is_encoded_ ? dead_signal(type) : scalar(0, type, "grad");
  return is_encoded_ && !flag_ ? encoded(signal) : signal.masked();
}

Signal Shadow::read(const Access& at, Type type) const {
  const Formula value = out_->load(place_of(at), sum_type(type));
  const Formula is_live = flag_         ? out_->read(*flag_)
                          : is_encoded_ ? out_->place(decoded(value).is_live)
                                        : truth(true);
  return integer_of(is_live) == 0 ? Signal{} : Signal{value, is_live};
}

void Shadow::write(const Access& at, Type type, const Signal& signal) const {
  out_->store(place_of(at), stored(signal, sum_type(type)));
  if (flag_) out_->assign(*flag_, signal.value ? signal.is_live : truth(false));
}

void Shadow::add(const Access& at, const Signal& signal, bool is_shared) const {
  if (!signal.value) return;
  const Type type = signal.value->type;
  // The slopes are computed in this branch too, so a dead signal costs nothing.
  out_->also_when(signal.is_live, signal.value, [&] {
    const Signal term{signal.value, truth(true)};
    if (flag_) write(at, type, sum_of(*out_, read(at, type), term));
    else out_->add(place_of(at), stored(term, type), is_shared);
  });
}

Signal Shadow::take(const Access& at, Type type, bool is_shared) const {
  if (is_shared) {
    const Formula dead = dead_signal(sum_type(type));
    return decoded(out_->atomic(Atomic::exchange, place_of(at), dead, dead));
  }
  Signal found = read(at, type);
  write(at, type, {});
  return found;
}

void share_out(Builder& out, const Shape& shape,
               const std::function<void(const Formula&, const Formulas&)>& visit) {
  const Grid& grid = out.grid();
  const std::int64_t count = count_of(shape), items = count_of(grid.group);
  if (count == 0) return;
  out.loop(integer(divide_up(count, items)), [&](const Formula& number) {
    const Formula position = number * Term(items) + raveled(grid.local_index, grid.group);
    out.when(count % items == 0 ? truth(true) : is_less(position, count).formula,
             [&] { visit(number, unraveled(position, shape)); });
  });
}

std::vector<RecordField> reals_of(Type type) {
  std::vector<RecordField> found = scalars_of(type);
  std::erase_if(found, [](const RecordField& field) { return !can_vary(field.type); });
  return found;
}

Type shadow_type(Type type) {
  if (!is_record(type)) return sum_type(type);
  const std::vector<RecordField> reals = reals_of(type);
  if (std::ranges::none_of(reals, is_half, &RecordField::type)) return type;
  std::vector<Type> wide;
  wide.reserve(reals.size());
  for (const RecordField& real : reals) wide.push_back(sum_type(real.type));
  return record_of(wide);
}

Formula as_shadow(const Cotangent& derivative, Type type) {
  const Formula& value = derivative.value;
  if (derivative.live.is_all() && value->type == shadow_type(type)) return value;
  Formulas parts = reals_in(value);
  for (auto part = parts.begin(); const auto& [offset, real] : reals_of(type)) {
    *part = convert(*part, sum_type(real));
    if (!derivative.live.is_all()) {
      const Region live = derivative.live.region(value->shape, offset, offset + size_of(real));
      *part = encoded({*part, live.mask()});
    }
    ++part;
  }
  return from_reals(parts, shadow_type(type));
}

Cotangent from_shadow(const Formula& shadow, Type type, bool is_encoded) {
  Cotangent found{is_encoded ? recoded(shadow) : shadow};
  if (is_record(type) && shadow->type != type)
    found.value = from_reals(reals_in(found.value), type);
  if (!is_encoded) return found;
  found.live = Liveness::dead();
  const Formulas parts = reals_in(shadow);
  for (auto part = parts.begin(); const auto& [offset, real] : reals_of(type)) {
    found.live.add({offset, offset + size_of(real),
                    Region::all(shadow->shape) & Region::Condition{decoded(*part++).is_live}});
  }
  return found;
}

Formula each_real(const Formulas& shadows, const std::function<Formula(const Formulas&)>& compute) {
  std::vector<Formulas> by_real(reals_of(shadows[0]->type).size());
  for (const Formula& shadow : shadows) {
    for (auto list = by_real.begin(); const Formula& part : reals_in(shadow))
      (list++)->push_back(part);
  }
  Formulas results;
  for (const Formulas& parts : by_real) results.push_back(compute(parts));
  return from_reals(results, shadows[0]->type);
}

Formula recoded(const Formula& shadow) {
  return each_real({shadow}, [](const Formulas& one) { return (one[0] + Term(0)).formula; });
}

Formula dead_shadow(Type type, const Shape& shape, bool is_encoded) {
  const Formula zero = scalar(false, shadow_type(type), "grad");
  const auto dead = [](const Formulas& one) { return dead_signal(one[0]->type); };
  return broadcast(is_encoded ? each_real({zero}, dead) : zero, shape, "grad");
}

}  // namespace weft::detail::portable
