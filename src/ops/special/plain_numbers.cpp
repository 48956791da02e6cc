// The special functions of plain numbers.
#include "codegen/special/special.hpp"
#include "support/float_mode.hpp"
#include "support/fork.hpp"
#include "weft/special.hpp"

namespace weft::detail {

double special_of_numbers(Op op, std::initializer_list<double> arguments) {
  const DefaultFloatMode float_mode;
  const auto& functions = immortal([] {
    auto* all = new std::vector<ir::Kernel>(std::size(op_rules));
    for (std::size_t i = 0; i < all->size(); ++i) {
      const auto each = static_cast<Op>(i);
      if (is_special(each) && ir::parameters_differentiated(each).empty())
        (*all)[i] = ir::special_function(each, Type::f64);
    }
    return all;
  });
  return ir::evaluate_function(functions[static_cast<std::size_t>(op)],
                               {arguments.begin(), arguments.size()});
}

}  // namespace weft::detail
