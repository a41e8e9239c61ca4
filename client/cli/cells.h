// The readers of values that verify-chain's options use.
#pragma once

#include "client/tables/cells.h"

namespace rxhash::cli {

using tables::ReadDifficulty;
using tables::ReadHex;

}  // namespace rxhash::cli
