// Reads and writes the tracer's cells, and translates users' formulas to the graph.
#include "frontend/jit/trace.hpp"

#include <algorithm>
#include <utility>

#include "core/layout.hpp"
#include "exec/execute.hpp"
#include "frontend/jit/known.hpp"
#include "graph/attention_pattern.hpp"
#include "graph/indexing.hpp"
#include "graph/walk.hpp"
#include "passes/autodiff/smooth_squares.hpp"
#include "weft/core/error.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {
namespace {

using TapeStep = TraceTape::Step;

constinit thread_local Trace* innermost = nullptr;

struct OpenLevels {
  Mutex mutex;
  std::uint64_t last = 0;
  std::set<std::uint64_t> numbers;
};

OpenLevels& open_levels() {
  return immortal([] { return new OpenLevels; });
}

std::uint64_t open_level() {
  const std::lock_guard lock(open_levels().mutex);
  return *open_levels().numbers.insert(++open_levels().last).first;
}

/// A traced array has no memory. Only the offsets of its views from this address matter.
alignas(vector_bytes) std::byte traced_address[vector_bytes];

void restore_versions(const std::vector<RecordedWrite>& writes) {
  for (auto write = writes.rbegin(); write != writes.rend(); ++write) {
    const std::shared_ptr<Storage> storage = write->storage.lock();
    if (!storage) continue;
    if (storage->traced().level == 0) storage->versions().take_back(write->version_before);
    else storage->versions().go_back_to(write->version_before);
  }
}

std::int64_t offset_in(const Cell& cell, const Tensor& tensor) {
  return reinterpret_cast<std::intptr_t>(tensor.address) -
         reinterpret_cast<std::intptr_t>(cell.address);
}

bool is_all_of(const Node& whole, std::int64_t offset, const Layout& layout) {
  return offset == 0 && layout.type == whole.type && layout.shape == whole.shape &&
         is_dense(layout);
}

struct WindowKey : TraceTape::Key {
  WindowKey(TapeStep step, std::int64_t offset, const Layout& layout)
      : Key(step, offset, layout.type) {
    add_list(layout.shape);
    add_list(layout.strides);
  }
};

/// Whether the node is a leaf of a user's formula that the tape compares as an input, instead of by
/// the statement's key.
bool is_statement_input(const Node& node) {
  return node.as<node::Input>() != nullptr || node.as<node::Argument>() != nullptr ||
         node.as<node::Constant>() != nullptr || node.as<node::Parameter>() != nullptr;
}

void note_written_part(Cell& cell, const Window& window) {
  // More parts would leave more of other threads' formulas valid, and each costs time in every
  // call.
  constexpr std::size_t max_parts = 16;
  std::vector<Window>& parts = cell.written_parts;
  if (std::ranges::count(parts, window) > 0) return;
  cell.is_written_whole = parts.size() == max_parts ||
                          byte_count(window.layout) == count_of(cell.shape) * size_of(cell.type);
  if (cell.is_written_whole) parts.clear();
  else parts.push_back(window);
}

}  // namespace

Trace::Trace(Trial& trial, TraceTape& tape)
    : number_(open_level()),
      interrupted_(std::exchange(innermost, this)),
      root_(&own_root_.emplace(trial, tape)),
      outer_body_(std::exchange(body_level, 0)) {}

Trace::Trace(Imports& imports)
    : number_(open_level()),
      interrupted_(std::exchange(innermost, this)),
      outer_(interrupted_),
      imports_(&imports),
      root_(outer_->root_),
      outer_body_(std::exchange(body_level, number_)) {}

Trace::~Trace() {
  innermost = interrupted_;
  body_level = outer_body_;
  if (outer_ == nullptr) {
    // Nothing has been written yet, and the function may be recorded again first.
    restore_versions(root_->writes);
    for (const Capture& it : root_->captures) it.whole.storage->versions().end_recording();
  }
  const std::lock_guard lock(open_levels().mutex);
  open_levels().numbers.erase(number_);
}

Untraced::Untraced()
    : trace_(std::exchange(innermost, nullptr)), body_(std::exchange(body_level, 0)) {}

Untraced::~Untraced() {
  innermost = trace_;
  body_level = body_;
}

bool Trace::is_open(std::uint64_t level) {
  const std::lock_guard lock(open_levels().mutex);
  return open_levels().numbers.contains(level);
}

Trace* Trace::current() noexcept { return innermost; }
bool is_tracing() noexcept { return innermost != nullptr; }
bool is_differentiating() noexcept {
  return innermost != nullptr && innermost->root().differentiations > 0;
}
bool is_batching() noexcept { return innermost != nullptr && innermost->root().replicas > 0; }

Trace& Trace::outermost() { return outer_ == nullptr ? *this : outer_->outermost(); }
bool Trace::knows(std::uint64_t level) const {
  return level == number_ || (outer_ != nullptr && outer_->knows(level));
}

Trace& Trace::level_that_made(const Node& node) {
  return outer_ == nullptr || node.made_in == number_ ? *this : outer_->level_that_made(node);
}

Formula Trace::new_parameter(Type type, const Shape& shape) const {
  return tape().node_like(Node(node::Parameter{0}, type, shape));
}

Formula Trace::zeros(Type type, const Shape& shape) const {
  TraceTape::Key key(TapeStep::zeros, type);
  key.add_list(shape);
  return tape().step(key, {}, [&] { return zeros_of(type, shape); });
}

Formula Trace::marked(const Formula& value, bool stops) const {
  return tape().node_like(Node(node::Mark{stops}, value->type, value->shape), {&value, 1});
}

Formula Trace::window_of(const Formula& whole, std::int64_t offset, const Layout& layout) const {
  if (is_all_of(*whole, offset, layout)) return whole;
  return tape().step(WindowKey(TapeStep::read, offset, layout), {&whole, 1}, [&] {
    return read_window(whole, {offset, layout});
  });
}

Formula Trace::with_window(const Formula& whole, std::int64_t offset, const Layout& layout,
                           const Formula& values) const {
  if (is_all_of(*whole, offset, layout) && values->shape == whole->shape) return values;
  return tape().step(WindowKey(TapeStep::write, offset, layout), std::array{whole, values}, [&] {
    return write_window(whole, {offset, layout}, values);
  });
}

Formula Trace::stand_in_for(const Formula& value) {
  Formula leaf = make_parameter(value->type, value->shape, number_);
  images_.emplace(leaf, value);
  return leaf;
}

CellNumber Trace::add_cell(Cell cell, Formula value) {
  cell.level = number_;
  cell.value = std::move(value);
  root_->cells.push_back(std::move(cell));
  return root_->cells.size() - 1;
}

Tensor Trace::holding(Formula value, std::optional<Place> place) {
  const Layout layout = dense_layout(value->type, value->shape);
  const CellNumber cell = add_cell({layout.type, layout.shape, traced_address,
                                    place ? std::optional(place->device) : std::nullopt},
                                   std::move(value));
  root_->cells[cell].name = root_->trial.new_name();
  return {new_storage(place.value_or(cpu()), cell), traced_address, layout};
}

std::shared_ptr<Storage> Trace::new_storage(Place place, CellNumber cell) {
  root_->is_written.push_back(false);
  return std::make_shared<Storage>(place,
                                   Storage::Traced{number_, cell, root_->is_written.size() - 1});
}

Tensor Trace::allocate(Type type, const Shape& shape, Place place) {
  return holding(tape().node_like(Node(node::Undef{}, type, shape)), place);
}

Tensor Trace::alias(const Tensor& tensor) {
  if (!tensor.storage) return as_argument(tensor);
  const CellNumber cell = locate(tensor).first;
  const std::shared_ptr<Storage> storage = new_storage(tensor.storage->place(), cell);
  std::vector<std::weak_ptr<Storage>>& all = root_->cells[cell].storages;
  std::erase_if(all, [&](const auto& it) { return it.expired() || it.lock() == tensor.storage; });
  all.insert(all.end(), {tensor.storage, storage});
  return {storage, tensor.address, tensor.layout};
}

CellNumber Trace::capture(const Tensor& tensor) {
  if (const auto known = root_->captured_cells.find(tensor.storage.get());
      known != root_->captured_cells.end())
    return known->second;
  const Storage::Form& form = tensor.storage->form();
  if (!form.is_known) {
    throw TraceError(
        "A traced function writes to memory that it wraps itself, or gives it to a kernel or a "
        "loop. Wrap the memory outside, and pass the view in.");
  }
  watch(tensor);
  const Formula parameter = new_parameter(form.type, form.shape);
  const CellNumber cell = outermost().add_cell(
      {form.type, form.shape, form.address, tensor.storage->place().device}, parameter);
  root_->cells[cell].captured = tensor.storage.get();
  root_->cells[cell].name = reinterpret_cast<std::uintptr_t>(tensor.storage.get());
  root_->captures.push_back(
      {{tensor.storage, form.address, dense_layout(form.type, form.shape)}, cell, parameter});
  root_->host_memory.add(cell, root_->captures.back().whole, true);
  return root_->captured_cells[tensor.storage.get()] = cell;
}

void Trace::watch(const Tensor& tensor) {
  const Storage* storage = tensor.storage.get();
  if (storage == nullptr) {
    if (tensor.address != nullptr) return;  // see `as_argument`
    // An empty Array has no storage to watch, so a frozen trace would not notice it being filled.
    root_->needs_rerun = true;
    root_->empty_arrays.push_back(&tensor);
  } else if (storage->traced().level == 0 && storage->form().is_known && !storage->is_borrowed() &&
             !root_->watched.contains(storage)) {
    root_->watched.emplace(storage,
                           Watched{tensor.storage, storage->holder(), storage->form().shape});
  }
}

Tensor Trace::as_argument(Tensor tensor) {
  if (!tensor.storage) tensor.address = traced_address;
  return tensor;
}

void Trace::note_device(Device device) {
  if (std::ranges::find(root_->devices, device) == root_->devices.end())
    root_->devices.push_back(device);
}

std::pair<CellNumber, std::int64_t> Trace::locate(const Tensor& tensor) {
  const Storage::Traced& traced = tensor.storage->traced();
  if (traced.level != 0 && !knows(traced.level)) throw_escaped();
  const CellNumber number = traced.level != 0 ? traced.cell : capture(tensor);
  Cell& cell = root_->cells[number];
  cell.outermost_user = std::min(cell.outermost_user, traced.level);
  if (outer_ != nullptr) {
    if (const auto state = root_->visits.find(tensor.storage.get()); state != root_->visits.end())
      ++state->second;
  }
  if (cell.device) note_device(*cell.device);
  const std::int64_t offset = offset_in(cell, tensor);
  if (root_->host_memory.is_watching())
    root_->host_memory.note_use(number, {offset, tensor.layout});
  return {number, offset};
}

const Formula& Trace::value(CellNumber cell) {
  const Cell& own = root_->cells[cell];
  if (own.level == number_) return own.value;
  Formula& known = outer_values_[cell];
  if (known) return known;
  Formula& parameter = (*imports_)[cell];
  if (!parameter) parameter = new_parameter(own.type, own.shape);
  return known = parameter;
}

void Trace::set(CellNumber cell, Formula value) {
  if (this->value(cell) == value) return;
  Cell& own = root_->cells[cell];
  if (own.level != number_) changed.insert(cell);
  own.shortcuts.clear();
  (own.level == number_ ? own.value : outer_values_[cell]) = std::move(value);
}

Formula Trace::outer_value(const Formula& parameter) {
  if (outer_ == nullptr) return nullptr;
  for (const auto& [cell, imported] : *imports_) {
    if (imported == parameter) return outer_->value(cell);
  }
  return outer_->outer_value(parameter);
}

Formula Trace::read(const Tensor& tensor) {
  const Layout& layout = tensor.layout;
  if (!tensor.storage) return zeros(layout.type, layout.shape);
  // Memory that was wrapped within the function may be gone by the time that it runs.
  if (tensor.storage->is_borrowed() && !tensor.storage->form().is_known &&
      count_of(layout.shape) > 0) {
    root_->needs_rerun = true;
    return resolve(make_constant(bytes_now(input_of(tensor)), layout.type, layout.shape));
  }
  if (count_of(layout.shape) == 0) {
    if (!tensor.storage->is_borrowed()) locate(tensor);
    return zeros(layout.type, layout.shape);
  }
  const auto [cell, offset] = locate(tensor);
  for (const auto& [known, formula] : root_->cells[cell].shortcuts) {
    if (outer_ == nullptr && known == Window{offset, layout}) return formula;
  }
  return window_of(value(cell), offset, layout);
}

void Trace::write(const Tensor& tensor, const Formula& value) {
  if (count_of(tensor.layout.shape) == 0) return;
  const auto [cell, offset] = locate(tensor);
  set(cell, with_window(this->value(cell), offset, tensor.layout, value));
  note_write(tensor);
}

void Trace::note_write(const Tensor& tensor) {
  Storage& storage = *tensor.storage;
  const CellNumber number =
      storage.traced().level != 0 ? storage.traced().cell : root_->captured_cells.at(&storage);
  Cell& cell = root_->cells[number];
  const std::int64_t offset = offset_in(cell, tensor);
  if (root_->host_memory.is_watching())
    root_->host_memory.note_write(number, {offset, tensor.layout});
  if (cell.level == outermost().number_ && !cell.is_written_whole)
    note_written_part(cell, {offset, tensor.layout});
  if (cell.captured != nullptr) cell.captured->versions().record_part(tensor);
  if (storage.traced().level != 0) root_->is_written[storage.traced().number] = true;
  if (cell.level == number_ && cell.captured == nullptr && cell.storages.empty())
    return storage.versions().note_write();
  make_stale(tensor.storage);
  for (const std::weak_ptr<Storage>& each : cell.storages) {
    if (const auto other = each.lock(); other && other != tensor.storage) make_stale(other);
  }
}

void Trace::make_stale(const std::shared_ptr<Storage>& storage) {
  Versions& versions = storage->versions();
  if (storage->traced().level == 0)
    return root_->writes.push_back({storage, versions.record_write()});
  root_->writes.push_back({storage, versions.current()});
  versions.note_write();
}

std::vector<RecordedWrite> Trace::take_back_writes(std::size_t count) {
  std::vector<RecordedWrite> later(root_->writes.begin() + count, root_->writes.end());
  root_->writes.resize(count);
  restore_versions(later);
  return later;
}

Formula Trace::resolve_leaf(const Formula& leaf) {
  if (const auto* input = leaf->as<node::Input>()) {
    check_fresh(*input);
    return read(input->tensor);
  }
  const auto* parameter = leaf->as<node::Parameter>();
  if (parameter != nullptr && parameter->trace != 0 && !knows(parameter->trace)) throw_escaped();
  Formula& image = level_that_made(*leaf).images_[leaf];
  if (!image) image = parameter != nullptr ? leaf : tape().node_like(*leaf);
  return image;
}

// The first pass checks the formula, resolves its leaves and writes its key. A warm call ends
// there. The second pass meets the leaves in the same order, and builds the nodes above them.
Formula Trace::resolve(const Formula& formula) {
  root_->transcript.note(formula);
  const std::uint64_t first_level = outermost().number_;
  const bool differentiates = root_->differentiations > 0;
  TraceTape::Key key(TapeStep::statement, differentiates);
  const std::size_t first_leaf = root_->leaves.size();
  std::int64_t count = 0;
  SmallVector<const Formula*, 32> pending;
  ByNode<std::int64_t> shared;
  for (pending.push_back(&formula); !pending.empty();) {
    const Formula& node = *pending.back();
    pending.pop_back();
    // A node with one owner cannot be met twice.
    if (count > 0 && node.use_count() > 1) {
      if (const auto [known, is_new] = shared.emplace(node.get(), count); !is_new) {
        key.add(-known->second - 1);
        continue;
      }
    }
    ++count;
    // An Expr that a body assigned to would otherwise keep that value, whether the body ran or not.
    if (node->made_in > first_level && !knows(node->made_in)) throw_escaped();
    if (is_statement_input(*node)) {
      key.add(-1);
      Formula leaf = resolve_leaf(node);
      root_->leaves.push_back(std::move(leaf));
      continue;
    }
    if (tape().is_active()) key.add_node(*node);
    for (std::size_t i = node->operands.size(); i-- > 0;) pending.push_back(&node->operands[i]);
  }
  root_->trial.operations += count;

  if (differentiates) tape().depend_on_literals();
  const auto leaves = TraceTape::Nodes(root_->leaves).subspan(first_leaf);
  auto next_leaf = leaves.begin();
  const auto build = [&](const Formula& node, std::span<Formula> operands) {
    if (is_statement_input(*node)) return *next_leaf++;
    const Formula copy =
        plain_node(node->action, node->type, node->shape,
                   {std::move_iterator(operands.begin()), std::move_iterator(operands.end())});
    if (copy->as<node::Primitive>() != nullptr) return with_attention_fused(copy);
    return differentiates ? with_smooth_square(copy) : copy;
  };
  Formula made = is_statement_input(*formula) ? leaves[0] : tape().step(key, leaves, [&] {
    return walk<Formula>({formula}, {}, build)[0];
  });
  root_->leaves.resize(first_leaf);
  return made;
}

void Trace::execute(const Tensor& destination, const Formula& formula) {
  root_->transcript.note(destination);
  Formula value = resolve(formula);
  if (const auto* scatter = formula->as<node::Scatter>()) {
    const Formula base = read(destination);
    value = tape().step(TraceTape::Key(TapeStep::scatter), std::array{base, value}, [&] {
      return scattered(base, value->operands[1], value->operands[0], scatter->axis, scatter->mode);
    });
  }
  write(destination, value);
}

CellNumber Trace::cells_of(const GeneratorHandle& state) {
  if (state->level != 0 && !knows(state->level)) throw_escaped();
  if (state->level != 0) return state->cell;
  for (const CapturedGenerator& known : root_->generators) {
    if (known.state == state) return known.cell;
  }
  const Words parameters{new_parameter(Type::u64), new_parameter(Type::u64),
                         new_parameter(Type::u64)};
  GeneratorState stand_in;
  {
    // Which body first uses the Generator depends on the trial, so this must not take a name.
    const Trial::Unobserved unnamed(root_->trial);
    outermost().adopt(stand_in, parameters);
  }
  root_->cells[stand_in.cell].name = reinterpret_cast<std::uintptr_t>(state.get());
  root_->generators.push_back({state, stand_in.cell, parameters});
  return stand_in.cell;
}

void Trace::adopt(GeneratorState& state, const Words& words) {
  state.level = number_;
  state.cell = root_->cells.size();
  for (int word = 0; word < 3; ++word)
    root_->cells[add_cell({Type::u64, {}, nullptr, std::nullopt}, words[word])].word = word;
  root_->cells[state.cell].name = root_->trial.new_name();
}

Words Trace::words_of(const GeneratorHandle& state) {
  const CellNumber first = cells_of(state);
  root_->transcript.note_number(root_->cells[first].name);
  return {value(first), value(first + 1), value(first + 2)};
}

void Trace::set_words(const GeneratorHandle& state, const Words& words) {
  const CellNumber first = cells_of(state);
  root_->transcript.note_number(root_->cells[first].name);
  for (std::size_t i = 0; i < words.size(); ++i) set(first + i, words[i]);
}

void Trace::check_repeatable() const {
  root_->trial.repeat_refusal();
  if (root_->has_broken_body) {
    throw TraceError(
        "An exception left the body of a cond or a loop, and the traced function went on. Bodies "
        "are recorded whether or not they will run, so catch it within the body, or outside the "
        "function.");
  }
  if (!moved_foreign_) return;
  throw TraceError(
      "A traced function or body swaps or moves from an Array that it captures, which a later run "
      "would not repeat. Pass that Array as an argument, or as part of the state.");
}

std::vector<std::byte> bytes_now(const Formula& formula) {
  const Layout layout = dense_layout(formula->type, formula->shape);
  std::vector<std::byte> bytes(byte_count(layout));
  execute(borrow_host(bytes.data(), layout), formula);
  return bytes;
}

}  // namespace weft::detail
