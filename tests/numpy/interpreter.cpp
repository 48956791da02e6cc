// Runs Weft's untyped core for the tests that compare it with NumPy: a command a line on standard
// input, and a reply a line on standard output. session.py is the other end.
#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <sstream>
#include <variant>
#include <weft/ndimage.hpp>
#include <weft/weft.hpp>

#include "adapters.hpp"
#include "graph/node.hpp"
#include "host_state.hpp"
#include "replay.hpp"
#include "support/tally.hpp"

namespace {

using namespace weft;
using namespace weft::detail;
using namespace adapters;

template <class Enum>
Enum named(const std::string& name, std::size_t count, const char* (*name_of_value)(Enum)) {
  for (std::size_t i = 0; i < count; ++i) {
    if (name == name_of_value(static_cast<Enum>(i))) return static_cast<Enum>(i);
  }
  throw std::invalid_argument("unknown name " + name);
}

/// It has padding, a nested struct, subarrays, and a name that is not ASCII.
struct Particle {
  struct Charge {
    bool on;
    std::complex<float> z;
  };
  std::int8_t kind;
  std::array<std::array<double, 3>, 2> x;
  std::array<Charge, 2> charges;
  std::uint16_t größe;
};

class Interpreter {
 public:
  std::string run(const std::string& line) {
    words_ = std::istringstream(line);
    const std::string command = word();
    if (command == "get") return elements(formula());
    if (command == "str") return to_hex(to_text(formula()));
    if (command == "launches") return std::to_string(counters().launches);
    if (command == "interpreted") return std::to_string(tally.interpreted);
    if (command == "traces") return std::to_string(counters().traces);
    if (command == "count") return std::to_string(values_.size());
    if (command == "replay") return run_replay();
    if (command == "clear") {
      values_.clear();
      caches_.clear();
    } else if (command == "setenv") {
      const std::string name = word();
      setenv(name.c_str(), word().c_str(), 1);
    } else if (command == "keep") {
      values_.resize(number());
    } else if (command == "repeat" || command == "cond" || command == "while") {
      run_flow(command);
    } else if (command == "host") {
      run_host(word());
    } else if (command == "setting") {
      const std::string name = word();
      setenv(name.c_str(), word().c_str(), 1);
    } else if (command == "assign") {
      const Tensor destination = std::get<Tensor>(value());
      assign(destination, formula());
    } else if (command == "assign_at") {
      const Tensor destination = std::get<Tensor>(value());
      const Formula values = formula();
      assign_at(destination, keys(), values);
    } else if (command == "update_at") {
      const Tensor destination = std::get<Tensor>(value());
      const Op op = next_op();
      const Operand values = operand();
      update_at(destination, keys(), op, values);
    } else if (command == "tool") {
      return kept(run_tool(word()));
    } else if (command == "save") {
      const Formula source = formula();
      save_array(from_hex(word()), source, dtype_of(source->type));
    } else if (command == "file") {
      const std::string action = word();
      return run_file(action, from_hex(word()));
    } else {
      values_.push_back(make(command));
      return std::to_string(values_.size() - 1);
    }
    return "";
  }

 private:
  using Value = std::variant<Tensor, Formula>;

  /// Gives their numbers.
  std::string kept(const std::vector<Tensor>& results) {
    std::string numbers;
    for (const Tensor& result : results) {
      numbers += std::to_string(values_.size()) + " ";
      values_.emplace_back(result);
    }
    return numbers;
  }

  void run_lines(const std::string& script) {
    std::istringstream lines(script);
    for (std::string line; std::getline(lines, line);) run(line);
  }

  std::string run_file(const std::string& action, const std::string& path) {
    if (action == "save") {
      std::vector<Entry> entries(number());
      for (Entry& entry : entries) {
        entry.name = from_hex(word());
        if (word() == "text") entry.text = from_hex(word());
        else entry.dtype = dtype_of((entry.values = formula())->type);
      }
      save_entries(path, entries);
      return "";
    }
    if (action == "copy_particles") {
      save(from_hex(word()), load<Particle>(path));
      return "";
    }
    const std::unique_ptr<EntryReader> file = open_entries(path);
    if (action == "names") {
      std::string names;
      for (const std::string& name : file->names()) names += to_hex(name) + " ";
      return names;
    }
    const std::string name = from_hex(word());
    if (action == "text") return to_hex(file->text(name).value_or("no text"));
    const Type element = type();
    const Conversion conversion = action == "cast"    ? Conversion::cast
                                  : action == "exact" ? Conversion::exact
                                                      : Conversion::widen;
    return kept(
        {load_entry(*file, name, {element, dtype_of(element), default_device(), conversion})});
  }

  /// Changes the host's state, or does what depends on it.
  void run_host(const std::string& action) {
    if (action == "hold") {
      host_->container.clear();
      for (const std::int64_t each : list())
        host_->container.push_back(std::get<Tensor>(values_.at(each)));
      return;
    }
    const std::int64_t index = number();
    if (action == "set") host_->number(index) = number();
    else if (action == "scale") host_->scale(std::get<Tensor>(value()), index);
    else if (host_->number(index) > 0) run_body(from_hex(word()));  // a plain `if`
  }

  void run_body(const std::string& script) const {
    Interpreter inner;
    inner.host_ = host_;
    inner.values_ = values_;
    inner.run_lines(script);
  }

  /// The bodies reach their state as captures. A `while` counts its array down.
  void run_flow(const std::string& command) {
    const std::int64_t first = number();
    const auto body = [this] { return [this, script = from_hex(word())] { run_body(script); }; };
    const auto one = body();
    if (command == "repeat") repeat_n(first, one);
    else if (command == "while")
      repeat_n(make_expr<std::int64_t>(formula_in(values_.at(first))), one);
    else cond(make_expr<bool>(formula_in(values_.at(first))), one, body());
  }

  std::string run_replay() {
    std::istringstream steps(word());
    const std::int64_t start = number();
    const Shape parameters = list(), results = list();
    const std::string lines = from_hex(word());
    replay::Tensors arguments;
    for (const std::int64_t each : list()) arguments.push_back(std::get<Tensor>(values_.at(each)));
    replay::Script script = [&](const replay::Tensors& given) {
      Interpreter inner;
      inner.host_ = host_;
      inner.values_.assign(values_.begin(), values_.begin() + start);
      for (std::size_t i = 0; i < given.size(); ++i) inner.values_.at(parameters[i]) = given[i];
      inner.run_lines(lines);
      replay::Tensors all;
      for (const std::int64_t each : results)
        all.push_back(evaluate(formula_in(inner.values_.at(each))));
      return all;
    };
    for (std::string how; std::getline(steps, how, ',') && how != "plain";) {
      if (how == "export") return to_hex(replay::module_of(script, arguments));
      if (how == "jit") {
        auto& cache = caches_[steps.str() + to_string(results) + lines];
        if (!cache) cache = make_trace_cache({"jit", nullptr, __FILE__, __LINE__});
        return kept(replay::traced(*cache, script, arguments));
      }
      script = how.starts_with("vmap_") ? replay::vmapped(how.substr(5), script)
                                        : replay::differentiated(how, script, parameters.size());
    }
    return kept(script(arguments));
  }

  static std::string to_hex(const std::string& bytes) {
    std::string digits = "x";
    for (const char byte : bytes)
      digits += {"0123456789abcdef"[byte >> 4 & 15], "0123456789abcdef"[byte & 15]};
    return digits;
  }
  static std::string from_hex(const std::string& digits) {
    const auto nibble = [&](std::size_t i) {
      return digits[i] <= '9' ? digits[i] - '0' : digits[i] - 'a' + 10;
    };
    std::string bytes;
    for (std::size_t i = 1; i < digits.size(); i += 2)
      bytes += static_cast<char>(16 * nibble(i) + nibble(i + 1));
    return bytes;
  }
  static Formula formula_in(const Value& known) {
    return std::holds_alternative<Tensor>(known) ? read(std::get<Tensor>(known))
                                                 : std::get<Formula>(known);
  }
  static std::string elements(const Formula& source) {
    std::string bytes(count_of(shape_of(source)) * size_of(element_type_of(source)), '\0');
    read_out(source, bytes.data());
    return std::string(name_of(element_type_of(source))) + ";" + to_string(shape_of(source)) + ";" +
           to_hex(bytes);
  }

  std::string word() {
    std::string next;
    words_ >> next;
    return next;
  }
  std::int64_t number() { return std::stoll(word()); }
  bool flag() { return word() == "True"; }
  double real() { return std::strtod(word().c_str(), nullptr); }
  Bound axis() {
    const std::string next = word();
    return next == "None" ? Bound(none) : Bound(std::stoll(next));
  }
  Formula optional_formula() {
    const Bound index = axis();
    return index ? formula_in(values_.at(*index)) : nullptr;
  }
  Type type() { return named<Type>(word(), type_count, name_of); }
  const Value& value() { return values_.at(number()); }
  Formula formula() { return formula_in(value()); }

  std::optional<Shape> optional_list() {
    if (word() == "None") return std::nullopt;
    Shape numbers;
    for (std::string next = word(); next != "]"; next = word()) numbers.push_back(std::stoll(next));
    return numbers;
  }
  Shape list() { return optional_list().value_or(Shape{}); }

  Place place() {
    const std::string name = word();
    if (name == "cpu") return cpu();
    if (name == "other") return device(default_device() == device("sim:64") ? "sim:32" : "sim:64");
    return {default_device(), name == "pinned"    ? Memory::pinned
                              : name == "unified" ? Memory::unified
                                                  : Memory::device};
  }

  Operand operand() {
    const std::string form = word();
    if (form == "value") return formula();
    if (form == "host") return Literal(host_->number(number()));
    if (form == "bool") return Literal(number() != 0);
    const std::string digits = word();
    if (form == "int")
      return digits[0] == '-' ? Literal(std::stoll(digits)) : Literal(std::stoull(digits));
    const double first = std::strtod(digits.c_str(), nullptr);
    return form == "float" ? Literal(first)
                           : Literal(std::complex(first, std::strtod(word().c_str(), nullptr)));
  }

  Range next_range() {
    const Bound start = axis();
    const Bound stop = axis();
    return range(start, stop, number());
  }

  /// Takes the rest of the line.
  Keys keys() {
    Keys all;
    for (std::string form = word(); !form.empty(); form = word()) {
      if (form == "value") all.emplace_back(formula());
      else if (form == "at") all.emplace_back(number());
      else if (form == "range") all.emplace_back(next_range());
      else if (form == "newaxis") all.emplace_back(newaxis);
      else all.emplace_back(ellipsis);
    }
    return all;
  }

  IndexMap slice(const Shape& shape) {
    std::vector<Subscript> subscripts;
    for (const Key& key : keys()) subscripts.push_back(key.plain);
    return slice_map(shape, subscripts);
  }

  Op next_op() {
    return named<Op>(word(), std::size(op_rules), [](Op known) { return rule_of(known).name; });
  }

  IndexMap index_map(const std::string& command, const Shape& shape) {
    if (command == "slice") return slice(shape);
    if (command == "flip") return flip_map(shape, optional_list());
    if (command == "squeeze") return squeeze_map(shape, optional_list());
    const Shape numbers = list();
    if (command == "permute") return permute_map(shape, numbers);
    if (command == "moveaxis") return move_axis_map(shape, numbers[0], numbers[1]);
    if (command == "expand_dims") return expand_dims_map(shape, numbers);
    if (command == "diagonal") return diagonal_map(shape, numbers[0], numbers[1], numbers[2]);
    return broadcast_map(shape, numbers, "broadcast_to");
  }

  Value make(const std::string& command) {
    if (command == "array" || command == "load") {
      const Type element = type();
      const Place where = place();
      const std::string bytes = from_hex(word());
      if (command == "load")
        return load_entry(*open_entries(bytes), std::nullopt, {element, dtype_of(element), where});
      return copied(bytes.data(), bytes.size() / size_of(element), element, element, list(), where);
    }
    if (command == "held") return host_->container.at(number() % host_->container.size());
    if (command == "op") {
      const Op op = next_op();
      std::vector<Operand> operands;
      while (std::ssize(operands) < rule_of(op).arity) operands.push_back(operand());
      return elementwise(op, operands);
    }
    if (command == "concatenate" || command == "stack") {
      const std::vector<Formula> parts = formulas();
      return command == "stack" ? detail::stack(parts, number())
                                : detail::concatenate(parts, number());
    }
    return transform(command, value());
  }

  Value transform(const std::string& command, const Value& source) {
    Formula whole = formula_in(source);
    const Tensor* view = std::get_if<Tensor>(&source);
    if (command == "lazy") return whole;
    if (command == "evaluate") return evaluate(whole);
    if (command == "take" || command == "take_along_axis") {
      const Formula indices = formula();
      return command == "take" ? detail::take(whole, indices, axis())
                               : detail::take_along_axis(whole, indices, axis());
    }
    if (command == "elements_at") return elements_at(whole, keys());
    if (command == "cast") return convert(whole, type());
    if (command == "reinterpret") return reinterpreted(std::get<Tensor>(source), type());
    if (command == "reshape")
      return view != nullptr ? Value(reshaped(*view, list())) : detail::reshape(whole, list());
    if (command == "windows") {
      const Shape window = list();
      const std::optional<Axes> axes = optional_list();
      return view != nullptr ? Value(sliding_windows(*view, window, axes))
                             : sliding_windows(whole, window, axes);
    }
    if (command == "roll") {
      const Shape shifts = list();
      return detail::roll(whole, shifts, optional_list());
    }
    if (command == "pad") {
      const Shape widths = list();
      const auto mode = static_cast<PadMode>(number());
      return detail::pad(whole, widths, mode,
                         scalar(operand().literal, element_type_of(whole), "pad"));
    }
    if (command == "reduce" || command == "nanreduce") {
      const auto reduction =
          named<Reduction>(word(), static_cast<int>(Reduction::stddev) + 1, name_of);
      const std::optional<Axes> axes = optional_list();
      return reduced(reduction, whole,
                     {axes ? &*axes : nullptr, number() != 0, static_cast<double>(number()),
                      command != "reduce"});
    }
    const IndexMap map = index_map(command, shape_of(whole));
    return view != nullptr ? Value(reindexed(*view, map)) : reindex(whole, map);
  }

  template <class T>
  T next() {
    if constexpr (std::is_same_v<T, Formula>) return optional_formula();
    else if constexpr (std::is_same_v<T, Tensor>) return std::get<Tensor>(value());
    else if constexpr (std::is_same_v<T, Operand>) return operand();
    else if constexpr (std::is_same_v<T, Bound>) return axis();
    else if constexpr (std::is_same_v<T, bool>) return flag();
    else if constexpr (std::is_same_v<T, Shape>) return list();
    else if constexpr (std::is_same_v<T, std::optional<Shape>>) return optional_list();
    else if constexpr (std::is_same_v<T, double>) return real();
    else if constexpr (std::is_same_v<T, Reduction>) return named<T>(word(), 4, name_of);
    else if constexpr (std::is_same_v<T, std::optional<double>> ||
                       std::is_same_v<T, OptionalNumber>)
      return flag() ? T(real()) : T();
    else if constexpr (std::is_same_v<T, std::optional<Interval>>)
      return flag() ? T({real(), real()}) : T();
    else if constexpr (std::is_same_v<T, std::vector<Formula>>) return formulas();
    else if constexpr (std::is_same_v<T, Type>) return type();
    else if constexpr (std::is_same_v<T, Place>) return place();
    else if constexpr (std::is_same_v<T, std::string>) return from_hex(word());
    else if constexpr (std::is_same_v<T, SparseFormulas>)
      return {list(), formula(), formula(), formula()};
    else if constexpr (std::is_same_v<T, nn::ConvOptions>)
      return {list(), list(), list(), number()};
    else if constexpr (std::is_same_v<T, nn::PoolOptions>) return {list(), list()};
    else if constexpr (std::is_same_v<T, NumberList>) return reals();
    else if constexpr (std::is_same_v<T, ndimage::FilterOptions>)
      return {word(), real(), list(), list()};
    else if constexpr (std::is_same_v<T, ndimage::GaussianOptions>)
      return {list(), word(), real(), real(), list(), list()};
    else if constexpr (std::is_same_v<T, ndimage::SplineOptions>)
      return {next<int>(), word(), real(), flag()};
    else if constexpr (std::is_same_v<T, InterpOptions>)
      return {next<OptionalNumber>(), next<OptionalNumber>(), next<OptionalNumber>()};
    else if constexpr (std::is_same_v<T, PictureOptions>)
      return {next<std::optional<double>>(), next<std::optional<double>>(), next<Colormap>(),
              next<Origin>(), flag()};
    else if constexpr (std::is_same_v<T, QuantileOptions>)
      return {"quantile", reals(), flag(), optional_list(), flag(), flag()};
    else return static_cast<T>(number());
  }

  std::vector<Formula> formulas() {
    std::vector<Formula> parts;
    for (const std::int64_t part : list()) parts.push_back(formula_in(values_.at(part)));
    return parts;
  }
  std::vector<double> reals() {
    std::vector<double> numbers(number());
    for (double& each : numbers) each = real();
    return numbers;
  }

  /// Calls the function with the next words as its arguments.
  template <class Result, class... Parameters>
  std::vector<Tensor> call(Result (*function)(Parameters...)) {
    const std::tuple<std::remove_cvref_t<Parameters>...> arguments{
        next<std::remove_cvref_t<Parameters>>()...};
    if constexpr (std::is_void_v<Result>) {
      std::apply(function, arguments);
      return {};
    } else {
      const Result result = std::apply(function, arguments);
      if constexpr (std::is_same_v<Result, Tensor>) return {result};
      else if constexpr (std::is_same_v<Result, UniqueParts>)
        return {result.values, result.indices, result.inverse, result.counts};
      else if constexpr (std::is_same_v<Result, SparseTensors>)
        return {result.starts, result.columns, result.values};
      else return {result.begin(), result.end()};
    }
  }

  std::vector<Tensor> run_tool(const std::string& name) {
#define TOOL(function) \
  if (name == #function) return call(function);
// For an untyped function that has the name of its public template.
#define DETAIL_TOOL(function) \
  if (name == #function) return call(detail::function);
    // clang-format off
    TOOL(accumulated) TOOL(sorted) TOOL(sorted_by_key) DETAIL_TOOL(top_k) TOOL(searched) TOOL(unique_parts)
    TOOL(put_where) TOOL(place_values) TOOL(extracted) TOOL(compressed) TOOL(flat_positions)
    TOOL(coordinates) TOOL(coordinate_rows) TOOL(segment_sums) TOOL(bin_counts) TOOL(even_histogram)
    TOOL(histogram_between) TOOL(quantiles) TOOL(tiled) TOOL(repeated) TOOL(repeated_by)
    TOOL(grids) TOOL(triangle) TOOL(differences) TOOL(appended) TOOL(inner_product) TOOL(vector_norm)
    TOOL(are_equal) TOOL(are_close) TOOL(sums_without_nan) TOOL(running_xor) TOOL(negated_products)
    TOOL(membership) TOOL(inner_products) TOOL(cross_products) TOOL(diagonal_or_matrix) TOOL(log_sum_exp)
    TOOL(transform_of) TOOL(by_plan_into) TOOL(by_ragged) TOOL(frequencies_of) TOOL(centred)
    TOOL(hermitian_of) TOOL(waves_of) TOOL(drawn)
    DETAIL_TOOL(matmul) TOOL(by_labels) TOOL(summed_over_axes) TOOL(summed_over_last) TOOL(kronecker) TOOL(covariance)
    TOOL(solution_of) TOOL(triangular_solution_of) TOOL(inverse_matrix) TOOL(determinant) TOOL(log_determinant)
    TOOL(cholesky_factor) TOOL(lu_parts) TOOL(qr_parts) TOOL(eigh_parts) TOOL(svd_parts) TOOL(singular_values)
    TOOL(tridiagonal_solution) TOOL(lu_factor_parts) TOOL(lu_solution) TOOL(cholesky_solution)
    TOOL(matrix_exponential) TOOL(power_of_matrices) TOOL(rank_of_matrices)
    TOOL(by_iteration)
    TOOL(least_squares) TOOL(pseudo_inverse) TOOL(norm_of_order)
    TOOL(gaussian_filtered) TOOL(gaussian_filtered_by) TOOL(uniform_filtered) TOOL(weight_filtered) TOOL(rank_filtered) TOOL(spline_sampled) TOOL(interpolated)
    TOOL(convolved) TOOL(max_pooled) TOOL(mean_pooled) DETAIL_TOOL(softmax) TOOL(normalised) TOOL(activation_of)
    TOOL(eig_parts) TOOL(extreme_pairs)
    TOOL(compressed_triplets) TOOL(compressed_dense) TOOL(load_market) TOOL(sparse_transpose) TOOL(sparse_sum)
    TOOL(sparse_times) TOOL(sparse_matmul) TOOL(sparse_to_dense) TOOL(sparse_diagonal) TOOL(sparse_totals)
    TOOL(sparse_bands) TOOL(sparse_kron) TOOL(sparse_multiply) TOOL(sparse_scale) TOOL(load_sparse_npz)
    DETAIL_TOOL(scatter) TOOL(draw_picture)
#undef TOOL
    throw std::invalid_argument("unknown tool " + name);
    // clang-format on
  }

  std::istringstream words_;
  std::vector<Value> values_;
  std::shared_ptr<host::State> host_ = std::make_shared<host::State>();
  std::map<std::string, std::shared_ptr<TraceCache>> caches_;
};

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  Interpreter interpreter;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      const std::string reply = interpreter.run(line);
      std::cout << "ok " << reply << std::endl;
    } catch (const std::exception& error) {
      std::string message = error.what();
      std::replace(message.begin(), message.end(), '\n', '|');
      std::cout << "error " << message << std::endl;
    }
  }
}
