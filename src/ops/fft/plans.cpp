// `fft::Plan` and `fft::Ragged`: transforms that hold what they need on their devices.
#include <map>

#include "core/layout.hpp"
#include "exec/executable.hpp"
#include "exec/execute.hpp"
#include "ops/fft/kernels/table.hpp"
#include "ops/fft/setup.hpp"
#include "support/fork.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Has a layout and a device, and no memory.
Tensor stand_in(Type type, const Shape& shape, Device device) {
  return {std::make_shared<Storage>(device, 0), nullptr, dense_layout(type, shape)};
}

/// Tables take long to compute, so none is made for a transform that could never run.
void check_transform_fits(const Shape& shape, Type type, Device device, const char* operation) {
  const std::uint64_t bytes = byte_count(dense_layout(type, shape));
  if (bytes <= context_of(device).driver().info().total_memory) return;
  const MemoryInfo memory = context_of(device).pool().info();
  if (bytes <= memory.limit) return;
  throw OutOfMemory(text("{}: an array of the shape {} takes {}, and the limit on {} is {}.",
                         operation, to_string(shape), byte_text(bytes), device.name(),
                         byte_text(memory.limit)));
}

/// Compiles and plans all that the transform takes, and does not run it.
std::optional<PlanResources> prepared(const FourierSetup& setup) {
  if (count_of(setup.samples) == 0) return std::nullopt;
  const Type type =
      setup.transform.kind == FourierKind::rfft ? setup.real : complex_type(setup.real);
  const Formula formula = setup(input_of(stand_in(type, setup.operand_shape(), setup.device)));
  check_transform_fits(formula->shape, formula->type, setup.device, "fft::Plan");
  const Tensor result = stand_in(formula->type, formula->shape, setup.device);
  return PlanResources(Executable::of_statement(Graph(formula), result)->plan(),
                       context_of(setup.device));
}

const PlanState& state_of(const PlanHandle& plan) {
  if (!plan) throw Error("fft::Plan: this one is empty. Assign it one from plan_fft or plan_rfft.");
  return *plan;
}

}  // namespace

struct PlanState {
  explicit PlanState(FourierSetup definite) : setup(std::move(definite)), held(prepared(setup)) {}

  FourierSetup setup;
  std::optional<PlanResources> held;
};

PlanHandle plan_transform(const Formula& model, const FourierRequest& request) {
  return std::make_shared<PlanState>(
      FourierSetup(request, model->shape, model->type, place_of(model).device));
}

PlanHandle inverse_plan(const PlanHandle& plan) {
  FourierSetup setup = state_of(plan).setup;
  setup.transform.kind = inverse_of(setup.transform.kind);
  return std::make_shared<PlanState>(std::move(setup));
}

const Shape& plan_shape(const PlanHandle& plan, bool of_result) {
  const FourierSetup& setup = state_of(plan).setup;
  return is_inverse(setup.transform.kind) == of_result ? setup.samples : setup.bins;
}

Formula by_plan(const PlanHandle& plan, Formula source) {
  const FourierSetup& setup = state_of(plan).setup;
  if (source->shape != setup.operand_shape()) {
    throw ShapeError(text("fft::Plan: it was made for the shape {}, and got {}.",
                          to_string(setup.operand_shape()), to_string(source->shape)));
  }
  if (place_of(source).device != setup.device) {
    throw PlaceError(
        text("fft::Plan: it was made for {}, and the array is on {}. Make a plan for each device.",
             setup.device.name(), place_of(source).device.name()));
  }
  return setup(std::move(source));
}

void write_exactly(const Tensor& destination, const Formula& transform) {
  if (destination.layout.shape == transform->shape) return assign(destination, transform);
  throw ShapeError(text("fft: the result has the shape {}, and its destination has {}.",
                        to_string(transform->shape), to_string(destination.layout.shape)));
}

struct RaggedState {
  std::shared_ptr<const FourierRows> rows;
  std::vector<std::int64_t> sample_offsets{0};
  std::vector<std::int64_t> bin_offsets{0};
  Mutex mutex;
  /// For each device that it has run on, for complex and for real samples.
  std::map<std::pair<Context*, bool>, std::shared_ptr<Storage>> tables;
};

RaggedHandle ragged_rows(const std::vector<std::int64_t>& lengths) {
  auto state = std::make_shared<RaggedState>();
  for (const std::int64_t length : lengths) {
    if (length < 1) {
      throw ShapeError(text("fft::Ragged: a row needs at least one point, and row {} has {}.",
                            state->bin_offsets.size() - 1, length));
    }
    check_shape({length}, "fft::Ragged");
    state->sample_offsets.push_back(state->sample_offsets.back() + length);
    state->bin_offsets.push_back(state->bin_offsets.back() + bins_of(length));
    check_shape({state->sample_offsets.back()}, "fft::Ragged");
  }
  state->rows = std::make_shared<FourierRows>(lengths);
  return state;
}

const std::vector<std::int64_t>& ragged_offsets(const RaggedHandle& rows, bool of_bins) {
  return of_bins ? rows->bin_offsets : rows->sample_offsets;
}

Formula by_rows(const RaggedHandle& rows, Formula source, FourierKind kind, fft::Norm norm) {
  const bool takes_bins = kind == FourierKind::irfft;
  const std::int64_t extent = ragged_offsets(rows, takes_bins).back();
  const int axis = source->shape.rank() - 1;
  if (axis < 0 || source->shape[axis] != extent) {
    throw ShapeError(
        text("fft::Ragged: its rows have {} {} in all, which must be the last extent of {}.",
             extent, takes_bins ? "bins" : "samples", to_string(source->shape)));
  }
  if (count_of(source->shape) > 0) {
    Context& context = context_of(place_of(source).device);
    check_transform_fits(source->shape, source->type, context.device(), "fft::Ragged");
    const std::lock_guard lock(rows->mutex);
    std::shared_ptr<Storage>& table = rows->tables[{&context, is_real(kind)}];
    if (!table)
      table = table_on(
          context, FourierTable{rows->rows, real_type(source->type), is_real(kind)}.constants());
  }
  return fourier(std::move(source), {kind, norm, {axis}, rows->rows, Preference::own});
}

}  // namespace weft::detail
