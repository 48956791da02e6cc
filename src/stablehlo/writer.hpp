// Writes StableHLO text, an operation at a time.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "weft/core/literal.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail::hlo {

class Writer;
struct Shardings;

struct Value {
  Writer* writer = nullptr;
  std::string name;
  Type type = Type::b8;  ///< never a struct
  Shape shape;

  /// `tensor<3x4xf64>`.
  std::string spelled_type() const;
};
using Values = std::vector<Value>;

/// Takes a block's arguments, and gives what it returns.
using Region = std::function<Values(const Values&)>;

class Writer {
 public:
  /// A value with a type and no name yet, for the lists of results and arguments.
  Value like(Type type, const Shape& shape) { return {this, "", type, shape}; }

  /// `name` is the operation's, after `stablehlo.` unless it has a dialect of its own.
  Value op(const std::string& name, const Values& operands, Type type, const Shape& shape,
           const std::string& attributes = "");
  /// Each region has the arguments `block`.
  Values op(const std::string& name, const Values& operands, Values results,
            const std::string& attributes, const Values& block, const std::vector<Region>& regions);

  /// Constants: from the bytes of one element, from those of all, and from a number.
  Value splat(const void* element, Type type, const Shape& shape);
  Value constant(const std::vector<std::byte>& bytes, Type type, const Shape& shape);
  Value number(Literal value, Type type, const Shape& shape);

  Value reshape(const Value& value, const Shape& shape);
  /// Axis `i` of the value becomes `axes[i]` of the result.
  Value broadcast(const Value& value, const Axes& axes, const Shape& shape);
  Value slice(const Value& value, const Shape& starts, const Shape& ends, const Shape& steps);
  Value concatenate(const Values& parts, int axis);

  /// The whole module, whose `@main` has the arguments and the body.
  std::string module(Values arguments, const Region& body, const Shardings& shardings);

 private:
  void line(const std::string& code) { text_.append(2 * depth_, ' ').append(code) += '\n'; }
  /// Names the values, and lists them with their types.
  std::string declare(Values& values);

  std::string text_;
  std::size_t depth_ = 2;
  std::size_t values_ = 0;
  std::size_t arguments_ = 0;
  /// For each open region, its operations by their text, so that equal ones are written once.
  std::vector<std::map<std::string, std::string>> known_{1};
};

/// `1, 2`.
std::string listed(const Shape& numbers);
/// `array<i64: 1, 2>`.
std::string array_attribute(const Shape& numbers);

}  // namespace weft::detail::hlo
