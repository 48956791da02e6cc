// Moves arrays to a plugin's devices and back.
#include "xla/shards.hpp"

#include "core/layout.hpp"
#include "device/runtime/marked_work.hpp"
#include "frontend/arrays/statements.hpp"
#include "frontend/jit/leaves.hpp"
#include "stablehlo/stablehlo.hpp"

namespace weft::detail::xla {
namespace {

/// In the order of `Type`.
constexpr std::array<PJRT_Buffer_Type, type_count> buffer_types{
    PJRT_Buffer_Type_PRED, PJRT_Buffer_Type_S8,  PJRT_Buffer_Type_S16,  PJRT_Buffer_Type_S32,
    PJRT_Buffer_Type_S64,  PJRT_Buffer_Type_U8,  PJRT_Buffer_Type_U16,  PJRT_Buffer_Type_U32,
    PJRT_Buffer_Type_U64,  PJRT_Buffer_Type_F16, PJRT_Buffer_Type_BF16, PJRT_Buffer_Type_F32,
    PJRT_Buffer_Type_F64,  PJRT_Buffer_Type_C64, PJRT_Buffer_Type_C128};

/// No trace has this level, so a statement that meets a resident tensor throws.
constexpr Storage::Traced elsewhere{UINT64_MAX, 0};

/// The value in dense host memory, ready to be read.
Tensor on_host(const Formula& value) {
  const auto* input = value->as<node::Input>();
  if (input == nullptr || !input->tensor.storage->is_on_host() || !is_dense(input->tensor.layout))
    return evaluate(value, cpu());
  check_real(input->tensor);
  check_fresh(*input);
  input->tensor.storage->wait_for_host(Intent::read);
  return input->tensor;
}

void read_buffer(const Plugin& plugin, PJRT_Buffer* buffer, const Tensor& dense) {
  // A buffer may have any layout, and is returned in that layout unless another is requested.
  std::vector<std::int64_t> fastest_first;
  for (int axis = exported_layout(dense.layout.type, dense.layout.shape).shape.rank(); axis-- > 0;)
    fastest_first.push_back(axis);
  Padded<PJRT_Buffer_MemoryLayout> layout;
  layout.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
  layout.tiled.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE;
  layout.tiled.minor_to_major = fastest_first.data();
  layout.tiled.minor_to_major_size = fastest_first.size();

  Padded<PJRT_Buffer_ToHostBuffer_Args> arguments;
  arguments.src = buffer;
  arguments.host_layout = &layout;
  arguments.dst = dense.address;
  arguments.dst_size = byte_count(dense.layout);
  plugin.check(plugin->PJRT_Buffer_ToHostBuffer(&arguments), "give an array back");
  plugin.check(plugin.await(arguments.event), "give an array back");
}

}  // namespace

Shards::Shards(std::shared_ptr<Engine> owner, Type element, Tiling tiles)
    : engine(std::move(owner)),
      type(element),
      tiling(std::move(tiles)),
      buffers(tiling.devices()) {}

Shards::~Shards() {
  for (PJRT_Buffer* buffer : buffers) {
    Padded<PJRT_Buffer_Destroy_Args> arguments;
    arguments.buffer = buffer;
    if (buffer != nullptr) engine->plugin.ignore(engine->plugin->PJRT_Buffer_Destroy(&arguments));
  }
}

std::unique_ptr<Shards> Shards::upload(const std::shared_ptr<Engine>& engine, const Formula& value,
                                       const Tiling& tiling) {
  const Plugin& plugin = engine->plugin;
  const std::vector<PJRT_Device*> devices = engine->devices(tiling.devices());
  auto shards = std::make_unique<Shards>(engine, value->type, tiling);
  for (int device = 0; device < tiling.devices(); ++device) {
    const Tensor tile = on_host(reindex(value, tiling.tile_of(device)));
    raise_if_marked(tile);
    const Layout layout = exported_layout(tile.layout.type, tile.layout.shape);
    Padded<PJRT_Client_BufferFromHostBuffer_Args> arguments;
    arguments.client = engine->client;
    arguments.data = tile.address;
    arguments.type = buffer_types.at(static_cast<std::size_t>(layout.type));
    arguments.dims = layout.shape.data();
    arguments.num_dims = layout.shape.size();
    arguments.host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes;
    arguments.device = devices[device];
    plugin.check(plugin->PJRT_Client_BufferFromHostBuffer(&arguments), "take an array");
    shards->buffers[device] = arguments.buffer;
    plugin.check(plugin.await(arguments.done_with_host_buffer), "take an array");
  }
  return shards;
}

Tensor Shards::download(Place place) const {
  Tensor whole = allocate_dense(type, tiling.shape(), place);
  for (int device = 0; device < tiling.devices() && count_of(tiling.shape()) > 0; ++device) {
    if (!tiling.is_first_holder(device)) continue;
    const Tensor tile = reindexed(whole, tiling.tile_of(device));
    const bool is_direct = place.device.is_cpu() && is_dense(tile.layout);
    const Tensor dense = is_direct ? tile : allocate_dense(type, tile.layout.shape, cpu());
    read_buffer(engine->plugin, buffers[device], dense);
    if (!is_direct) execute(tile, input_of(dense));
  }
  return whole;
}

Tensor resident_tensor(std::unique_ptr<Shards> shards, Place place) {
  Tensor tensor{std::make_shared<Storage>(place, elsewhere), nullptr,
                dense_layout(shards->type, shards->tiling.shape())};
  tensor.storage->keeper = std::move(shards);
  return tensor;
}

const Shards* shards_of(const Leaf& leaf) {
  return leaf.tensor.storage ? dynamic_cast<const Shards*>(leaf.tensor.storage->keeper.get())
                             : nullptr;
}

bool holds_array(const Leaf& leaf) {
  return leaf.tensor.storage ||
         (leaf.formula && (leaf.formula->place || !leaf.formula->shape.empty()));
}

void put_leaves(const std::shared_ptr<Engine>& engine, Leaves& leaves,
                const weft::xla::Sharding& sharding) {
  refuse_while_tracing("An array is sent to XLA (by put)");
  for (Leaf& leaf : leaves) {
    if (leaf.generator) leaf.generator = copy_generator(leaf.generator);
    if (!holds_array(leaf)) continue;
    const Formula value = leaf.formula ? leaf.formula : read(leaf.tensor);
    const Tiling tiling(value->shape, sharding.mesh().size(), sharding);
    leaf =
        leaf_of(leaf.kind, resident_tensor(Shards::upload(engine, value, tiling), place_of(value)));
  }
}

Leaves fetched(const Leaves& leaves, std::optional<Place> place) {
  refuse_while_tracing("A Resident is read (by get)");
  Leaves made = leaves;
  for (Leaf& leaf : made) {
    if (leaf.generator) {
      leaf.generator = copy_generator(leaf.generator);
      leaf.generator->place = place.value_or(leaf.generator->place);
    } else if (const Shards* shards = shards_of(leaf)) {
      leaf = leaf_of(leaf.kind, shards->download(place.value_or(place_of(leaf.tensor))));
    }
    leaf.fate = place ? Leaf::Fate::replaced : Leaf::Fate::kept;
  }
  return made;
}

void append(Flat& whole, const Flat& part) {
  for (const Leaf& leaf : part.leaves) {
    Leaf& added = whole.leaves.emplace_back(leaf);
    if (leaf.generator) added.generator = copy_generator(leaf.generator);
  }
  whole.plain += part.plain;
  whole.kept.insert(whole.kept.end(), part.kept.begin(), part.kept.end());
}

}  // namespace weft::detail::xla
