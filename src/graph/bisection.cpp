// A binary search with one gather for each halving.
#include "graph/bisection.hpp"

#include "graph/term.hpp"

namespace weft::detail {

Formula search_by_gathers(const Formula& sorted, const Formula& values, bool with_equals) {
  const node::Gather along_last{sorted->shape.rank() - 1};
  const Term wanted = values;
  Term first = zeros_of(Type::i64, values->shape);
  for (std::int64_t candidates = sorted->shape.back() + 1; candidates > 1;
       candidates -= candidates / 2) {
    const Formula middle = first + (candidates / 2 - 1);
    const Term other = convert(
        plain_node(along_last, sorted->type, values->shape, {sorted, middle}), values->type);
    const Term is_before =
        with_equals ? call(Op::less_equal, other, wanted) | call(Op::isnan, wanted)
                    : is_less(other, wanted) | (call(Op::isnan, wanted) & is_equal(other, other));
    first = choose(is_before, first + candidates / 2, first);
  }
  return first;
}

}  // namespace weft::detail
