// All of Weft.
#pragma once

#include "weft/array.hpp"
#include "weft/core/error.hpp"
#include "weft/creation.hpp"
#include "weft/device.hpp"
#include "weft/fold.hpp"
#include "weft/io.hpp"
#include "weft/kernel.hpp"
#include "weft/math.hpp"
#include "weft/memory.hpp"
#include "weft/rearrange.hpp"
#include "weft/record.hpp"
#include "weft/reduce.hpp"
#include "weft/stream.hpp"
