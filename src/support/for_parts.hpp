// Exports an internal function from libweft.so for the optional parts, such as weft::mpi.
//
// Only functions are exported. A part must not use an inline variable, as it would get a copy.
#pragma once

#define WEFT_FOR_PARTS __attribute__((visibility("default")))
