// Messages are double-buffered: one piece is packed while the other is in flight.
#include "mpi/messages.hpp"

#include <algorithm>
#include <climits>
#include <exception>

#include "core/layout.hpp"
#include "device/runtime/marked_work.hpp"
#include "mpi/stage.hpp"
#include "support/text.hpp"

namespace weft::detail::mpi {

struct Header {
  static constexpr std::int64_t weft_magic = 0x31'74'66'65'77;  // "weft1"

  Header() = default;
  explicit Header(const Layout& layout)
      : magic(weft_magic),
        signature(type_signature(layout.type)),
        type(static_cast<std::int64_t>(without_fields(layout.type))),
        rank(layout.shape.rank()) {
    std::ranges::copy(layout.shape, extents.begin());
  }

  bool operator==(const Header&) const = default;

  std::int64_t magic = 0;
  std::uint64_t signature = 0;
  std::int64_t type = 0;
  std::int64_t rank = 0;
  std::array<std::int64_t, max_rank> extents{};
};

namespace {

std::string described(const Layout& layout) {
  return text("{} of shape {}", name_of(layout.type), to_string(layout.shape));
}

}  // namespace

class Message {
 public:
  /// A lane is one buffer and its request. The header has an extra lane.
  static constexpr std::size_t lanes = 2;
  static constexpr std::size_t header_lane = lanes;

  Message(bool sends, Device where, Partner partner, const char* operation)
      : device(where), sends_(sends), partner_(partner), operation_(operation) {
    requests.fill(MPI_REQUEST_NULL);
  }
  virtual ~Message() = default;

  virtual void start() = 0;
  /// Called when the lane's request is done.
  virtual void advance(std::size_t lane, const MPI_Status& status) = 0;
  /// A message with nothing more to post may complete its requests here.
  virtual void wait_alone() {}

  /// Abandons the requests. Returns false if MPI may still use the memory.
  bool abandon() noexcept {
    const auto current = enter(device);
    bool is_idle = true;
    for (MPI_Request& request : requests) {
      if (request == MPI_REQUEST_NULL) continue;
      // MPI cannot cancel a send.
      if (!sends_) MPI_Cancel(&request);
      int is_done = 0;
      MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
      if (is_done == 0) MPI_Request_free(&request);
      is_idle = is_idle && is_done != 0;
    }
    return is_idle;
  }

  /// The device that holds the elements.
  Device device;
  std::array<MPI_Request, lanes + 1> requests{};
  /// The reason why the elements were dropped, if they were.
  std::exception_ptr refusal;

 protected:
  void cut(const Layout& layout) { pieces_ = pieces_of(layout.shape, slab_elements(layout.type)); }

  void post(std::size_t lane, const void* address, int count, MPI_Datatype unit) {
    const auto current = enter(device);
    const auto& to = partner_;
    check(sends_ ? MPI_Isend(address, count, unit, to.rank, to.tag, to.comm, &requests[lane])
                 : MPI_Irecv(const_cast<void*>(address), count, unit, to.rank, to.tag, to.comm,
                             &requests[lane]),
          operation_);
  }
  void post(std::size_t lane, std::span<const std::byte> bytes) {
    if (!bytes.empty()) post(lane, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE);
  }
  void post_header() { post(header_lane, std::as_bytes(std::span(&header_, 1))); }

  /// The layout in the received header. A struct's type lacks its fields.
  Layout sent_layout() const {
    if (header_.magic != Header::weft_magic || header_.rank < 0 || header_.rank > max_rank)
      throw Error(
          text("{}: the message from rank {} was not sent by Weft.", operation_, partner_.rank));
    return dense_layout(static_cast<Type>(header_.type),
                        std::span(header_.extents.data(), header_.rank));
  }
  void check_fit(const Layout& own) const {
    const Layout sent = sent_layout();
    if (header_ == Header(own)) return;
    const bool looks_alike = sent.type == without_fields(own.type) && sent.shape == own.shape;
    throw ShapeError(
        text("{}: rank {} sent {}, and the destination is {}. The message was dropped.", operation_,
             partner_.rank, described(sent),
             looks_alike ? "of a struct with other members" : described(own)));
  }

  bool sends_;
  Partner partner_;
  const char* operation_;
  Header header_;
  std::array<Stage, lanes> stages_;
  std::vector<IndexMap> pieces_;
  std::size_t next_ = 0;
};

namespace {

class Outgoing final : public Message {
 public:
  Outgoing(Tensor source, Partner to, const char* operation)
      : Message(true, place_of(source).device, to, operation), source_(std::move(source)) {}

  void start() override {
    header_ = Header(source_.layout);
    cut(source_.layout);
    // Anything that can fail does so before the header is sent.
    wait_and_raise_if_marked(source_);
    std::array<std::span<const std::byte>, lanes> first;
    for (std::size_t lane = 0; lane < lanes; ++lane) first[lane] = pack(lane);
    post_header();
    for (std::size_t lane = 0; lane < lanes; ++lane) post(lane, first[lane]);
  }

  void advance(std::size_t lane, const MPI_Status& /*status*/) override {
    if (lane != header_lane) post(lane, pack(lane));
  }

 private:
  std::span<const std::byte> pack(std::size_t lane) {
    if (next_ == pieces_.size()) return {};
    const Tensor piece = reindexed(source_, pieces_[next_++]);
    return {stages_[lane].to_send(piece), static_cast<std::size_t>(byte_count(piece.layout))};
  }

  Tensor source_;
};

class Incoming final : public Message {
 public:
  Incoming(Tensor& destination, Partner& from, std::optional<Place> place, const char* operation)
      : Message(false, place_of(destination).device, from, operation),
        destination_(destination),
        sender_(from.rank),
        place_(place) {}

  void start() override {
    if (!place_) prepare_first_buffers();
    post_header();
  }

  void advance(std::size_t lane, const MPI_Status& status) override {
    if (lane == header_lane) return open(status);
    if (!refusal) stages_[lane].received();
    post(lane, next_buffer(lane));
  }

 private:
  void prepare_first_buffers() {
    cut(destination_.layout);
    for (std::size_t lane = 0; lane < lanes; ++lane) first_[lane] = next_buffer(lane);
  }

  void open(const MPI_Status& status) {
    sender_ = partner_.rank = status.MPI_SOURCE;
    partner_.tag = status.MPI_TAG;
    const Layout sent = sent_layout();
    try {
      accept(sent);
    } catch (const Error&) {
      // Still receive the pieces, so that the sender can finish and the next message is intact.
      refusal = std::current_exception();
      dropped_type_ = sent.type;
      next_ = 0;
      cut(sent);
      for (std::size_t lane = 0; lane < lanes; ++lane) first_[lane] = next_buffer(lane);
    }
    for (std::size_t lane = 0; lane < lanes; ++lane) post(lane, first_[lane]);
  }

  void accept(const Layout& sent) {
    check_fit(place_ ? dense_layout(destination_.layout.type, sent.shape) : destination_.layout);
    if (!place_) return;
    destination_ = allocate(destination_.layout.type, sent.shape, *place_);
    prepare_first_buffers();
  }

  std::span<std::byte> next_buffer(std::size_t lane) {
    if (next_ == pieces_.size()) return {};
    const IndexMap& map = pieces_[next_++];
    if (refusal) {
      dropped_[lane].resize(count_of(map.shape) * size_of(dropped_type_));
      return dropped_[lane];
    }
    const Tensor piece = reindexed(destination_, map);
    return {stages_[lane].to_receive(piece), static_cast<std::size_t>(byte_count(piece.layout))};
  }

  Tensor& destination_;
  int& sender_;
  std::optional<Place> place_;
  std::array<std::span<std::byte>, lanes> first_;
  std::array<std::vector<std::byte>, lanes> dropped_;
  Type dropped_type_ = Type::u8;
};

/// A message in one piece. Its receive is posted along with the header's, so it is sent at once.
class SinglePiece final : public Message {
 public:
  SinglePiece(bool sends, Tensor dense, Partner partner, const char* operation)
      : Message(sends, place_of(dense).device, partner, operation), dense_(std::move(dense)) {
    dense_.storage->wait_for_host(sends ? Intent::read : Intent::write);
    if (sends) header_ = Header(dense_.layout);
  }

  void start() override {
    post_header();
    const std::int64_t bytes = byte_count(dense_.layout);
    if (bytes <= INT_MAX) return post(0, dense_.address, static_cast<int>(bytes), MPI_BYTE);
    constexpr int block = 1 << 30;
    const std::array counts{static_cast<int>(bytes / block), static_cast<int>(bytes % block)};
    const std::array<MPI_Aint, 2> offsets{0, bytes - counts[1]};
    std::array<MPI_Datatype, 2> units{MPI_DATATYPE_NULL, MPI_BYTE};
    MPI_Datatype whole = MPI_DATATYPE_NULL;
    check(MPI_Type_contiguous(block, MPI_BYTE, units.data()), operation_);
    check(MPI_Type_create_struct(2, counts.data(), offsets.data(), units.data(), &whole),
          operation_);
    check(MPI_Type_commit(&whole), operation_);
    post(0, dense_.address, 1, whole);
    MPI_Type_free(&whole);
    MPI_Type_free(units.data());
  }

  void advance(std::size_t /*lane*/, const MPI_Status& /*status*/) override {}

  // In MPICH only the wait for a single request passes errors to the communicator's handler.
  void wait_alone() override {
    const auto current = enter(device);
    check(MPI_Wait(&requests[header_lane], MPI_STATUS_IGNORE), operation_);
    const int result = MPI_Wait(requests.data(), MPI_STATUS_IGNORE);
    try {
      // A message that is too long also fails in MPI, but the header gives the better explanation.
      if (!sends_) check_fit(dense_.layout);
      check(result, operation_);
    } catch (const Error&) {
      refusal = std::current_exception();
    }
  }

 private:
  Tensor dense_;
};

}  // namespace

Messages::Messages(const char* operation) : operation_(operation) {}

Messages::~Messages() {
  if (is_finalized()) return;
  for (std::unique_ptr<Message>& message : messages_) {
    // Leak the memory if MPI may still use it.
    if (!message->abandon())
      static_cast<void>(message.release());  // NOLINT(bugprone-unused-return-value)
  }
}

void Messages::send(const Tensor& source, Partner to) {
  if (to.rank == MPI_PROC_NULL) return;
  messages_.emplace_back(std::make_unique<Outgoing>(source, to, operation_))->start();
}

void Messages::receive(Tensor& destination, Partner& from, std::optional<Place> place) {
  if (from.rank == MPI_PROC_NULL) return;
  messages_.emplace_back(std::make_unique<Incoming>(destination, from, place, operation_))->start();
}

void Messages::swap(const Tensor& outgoing, Partner to, const Tensor& incoming, Partner from) {
  auto sent = std::make_unique<SinglePiece>(true, outgoing, to, operation_);
  messages_.emplace_back(std::make_unique<SinglePiece>(false, incoming, from, operation_))->start();
  messages_.emplace_back(std::move(sent))->start();
}

void Messages::finish() {
  constexpr std::size_t each = Message::lanes + 1;
  std::vector<MPI_Request> requests;
  for (const auto& message : messages_) {
    message->wait_alone();
    requests.insert(requests.end(), message->requests.begin(), message->requests.end());
  }
  // One wait serves all the messages, and only one device can be current, so use the first GPU.
  std::unique_ptr<DeviceScope> current;
  for (const auto& message : messages_) {
    if (!current) current = enter(message->device);
  }
  while (!requests.empty()) {
    int done = MPI_UNDEFINED;
    MPI_Status status;
    const int result =
        MPI_Waitany(static_cast<int>(requests.size()), requests.data(), &done, &status);
    if (done != MPI_UNDEFINED) messages_[done / each]->requests[done % each] = requests[done];
    check(result, operation_);
    if (done == MPI_UNDEFINED) break;
    Message& message = *messages_[done / each];
    message.advance(done % each, status);
    std::ranges::copy(message.requests, &requests[done - done % each]);
  }
  for (const auto& message : std::exchange(messages_, {})) {
    if (message->refusal) std::rethrow_exception(message->refusal);
  }
}

}  // namespace weft::detail::mpi
