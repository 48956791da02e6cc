// `weft info`.
#pragma once

namespace weft {

/// Prints the devices and the libraries. This process starts none of them.
void print_info();

}  // namespace weft
