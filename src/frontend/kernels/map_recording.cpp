// Tracks this thread's current recording, and records `map`, in which a variable is just a formula.
#include "frontend/kernels/map_recording.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "graph/key_writer.hpp"
#include "graph/new_node.hpp"
#include "graph/walk.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

std::atomic<std::uint64_t> recordings = 0;
thread_local Recording* innermost = nullptr;

class MapRecording final : public Recording {
 public:
  Symbol declare(const Formula& initial) override {
    variables_.push_back(initial);
    return symbol_for(variables_.size() - 1);
  }
  Formula value_of(Symbol symbol) override {
    Formula value = variables_[index_of(symbol)];
    note_access(symbol, Access::use);
    return value;
  }
  void store(Symbol symbol, int offset, const Formula& value) override {
    Formula& variable = variables_[index_of(symbol)];
    variable = value->type == variable->type ? value : insert(variable, offset, value);
    note_access(symbol, Access::change);
  }

 private:
  std::vector<Formula> variables_;
};

/// Hashes the formula down to the inputs, including the values of its scalars.
Hash hash_above(std::span<const Formula> inputs, const Formula& formula) {
  const auto position_of = [&](const Node& node) {
    return std::ranges::find(inputs, &node, &Formula::get) - inputs.begin();
  };
  const auto is_input = [&](const Node& node) { return position_of(node) < std::ssize(inputs); };
  KeyWriter writer;
  std::size_t count = 0;
  walk<std::size_t>({formula}, is_input, [&](const Formula& node, std::span<std::size_t> operands) {
    writer.add(position_of(*node));
    writer.add_node(*node);
    writer.add_value(*node);
    for (const std::size_t operand : operands) writer.add(operand);
    return count++;
  });
  return writer.hash();
}

}  // namespace

Recording::Recording() : number_(++recordings), outer_(std::exchange(innermost, this)) {}

Recording::~Recording() { innermost = outer_; }

Recording& Recording::current() {
  if (innermost != nullptr) return *innermost;
  throw TraceError(
      "A Val exists only while the function of a kernel or of map is recorded. Outside it, use "
      "plain values and arrays.");
}

std::size_t Recording::index_of(Symbol symbol) const {
  if (owns(symbol)) return symbol.index;
  throw TraceError(
      "This Val or Ref escaped from another kernel or map. Pass values in as arguments, and out "
      "through arrays.");
}

void Recording::note_access(Symbol symbol, Access access) {
  if (symbol.index >= last_access_.size()) last_access_.resize(2 * symbol.index + 1);
  last_access_[symbol.index] = {++clock_, access};
}

void Recording::retire(std::span<const Symbol> fields) noexcept {
  std::pair<std::int64_t, Access> last{0, Access::use};
  for (const Symbol field : fields) {
    if (owns(field) && field.index < last_access_.size())
      last = std::max(last, last_access_[field.index]);
  }
  lost_a_change_ = lost_a_change_ || last.second == Access::change;
}

void Recording::check_nothing_lost() const {
  if (!lost_a_change_) return;
  throw TraceError(
      "The function changes a copy of x(i) or of field(s, &S::m), and never uses it; each is a "
      "load, "
      "not a reference. Write `auto q = x(i); q.change(); x(i) = q;`.");
}

void retire_copy(std::span<const Symbol> fields) noexcept {
  if (innermost != nullptr) innermost->retire(fields);
}

Symbol declare(const Formula& initial) { return Recording::current().declare(initial); }
Formula value_of(Symbol symbol) { return Recording::current().value_of(symbol); }
void store(Symbol symbol, int offset, const Formula& value) {
  Recording::current().store(symbol, offset, value);
}

Formula record_map(std::span<const Formula> inputs, Callback<Formula()> body) {
  // Inputs that the function ignores still give the result its shape and place.
  Shape shape;
  for (const Formula& input : inputs) shape = broadcast_shapes(shape, input->shape, "map");
  const std::optional<Place> place = joint_place({inputs.begin(), inputs.end()}, "map");
  const auto record = [&] {
    MapRecording recording;
    Formula made = body();
    recording.check_nothing_lost();
    return made;
  };
  Formula result = record();
  if (hash_above(inputs, result) != hash_above(inputs, record())) {
    throw TraceError(
        "Two recordings of the function of map or scan differ, so it changes host state that it "
        "reads. It is recorded, and not called for each element: keep what changes in a Val, or "
        "pass it as an argument, such as arange(n).");
  }
  if (result->shape == shape && result->place == place) return result;
  auto whole =
      new_node(node::Reindex{broadcast_map(result->shape, shape, "map")}, result->type, shape);
  whole->place = place;
  whole->operands = {std::move(result)};
  return whole;
}

}  // namespace weft::detail
