// Marks the internals that libweft.so exports because weft::mpi or weft::xla calls them.
//
// Only functions get the mark. A part must not touch an inline variable, as it would have a copy of
// its own.
#pragma once

#define WEFT_FOR_PARTS __attribute__((visibility("default")))
