// What all drivers share: the record of a fatal failure.
#include "device/driver/driver.hpp"

#include "support/text.hpp"

namespace weft::detail {

void Driver::note_loss(const std::string& cause) {
  auto message = std::make_unique<const std::string>(text(
      "{} is lost, with its arrays, until the program starts again. {}", device_.name(), cause));
  const std::string* none = nullptr;
  if (loss_.compare_exchange_strong(none, message.get())) kept_loss_ = std::move(message);
}

void Driver::throw_loss() const { throw DeviceLost(*loss_); }

}  // namespace weft::detail
