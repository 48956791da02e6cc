// The iteration's number in for_n.
#include "frontend/arrays/statements.hpp"
#include "frontend/jit/trace.hpp"
#include "graph/new_node.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {

LoopCounter::LoopCounter() {
  if (Trace* trace = Trace::current())
    traced_ = trace->holding(trace->resolve(scalar(0, Type::i64, "for_n")), std::nullopt);
}

Formula LoopCounter::value() const {
  if (traced_.storage)
    return make_input(traced_, std::nullopt, traced_.storage->versions().current(), nullptr);
  const node::Argument number{.bits = Literal(number_).as(Type::i64, "for_n"), .varies = true};
  return new_node(number, Type::i64, Shape{});
}

void LoopCounter::advance() {
  if (traced_.storage) run_statement(traced_, operate(Op::add, value(), Literal(1)));
  else ++number_;
}

}  // namespace weft::detail
