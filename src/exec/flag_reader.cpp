// Copies flags to the host, at once or behind an event.
#include "exec/flag_reader.hpp"

#include "core/layout.hpp"
#include "exec/execute.hpp"

namespace weft::detail {

bool read_flag(Buffer flag, MarkedWork& work) {
  std::uint8_t value = 0;
  if (flag.storage->context().device().is_cpu()) {
    value = static_cast<std::uint8_t>(*flag.address);
  } else {
    const Layout layout = dense_layout(Type::u8, {});
    const std::shared_ptr<Storage> unowned(std::shared_ptr<Storage>(), flag.storage);
    copy_elements(borrow_host(&value, layout), {unowned, flag.address, layout});
  }
  work.raise_any();
  return value != 0;
}

FlagReader::FlagReader(Context& context)
    : pinned_({context.device(), Memory::pinned}, 2),
      copied_{{context.driver(), false}, {context.driver(), false}} {}

void FlagReader::start(std::int64_t reading, Buffer flag) {
  Submission work(pinned_.context());
  work.use(*flag.storage, Intent::read);
  work.use(pinned_, Intent::write);
  Driver& driver = work.context().driver();
  driver.copy(pinned_.address() + reading % 2, flag.address, 1, work.stream());
  driver.record(copied_[reading % 2].native, work.stream());
}

std::uint8_t FlagReader::finish(std::int64_t reading, MarkedWork& work) {
  pinned_.context().driver().is_done(copied_[reading % 2].native, true);
  work.raise_any();
  return static_cast<std::uint8_t>(pinned_.address()[reading % 2]);
}

}  // namespace weft::detail
