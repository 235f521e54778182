// The library's Hopper kernel with a scheduler that reads counts from device memory.
#pragma once

#include "gemmsmith/stages/sm90/tile.hpp"

namespace gemmsmith::cuda {

struct Masked {
  static constexpr stages::Tile kTile = {stages::Math::half, 32, 64, 1, true};
};

const void* masked_kernel();

}  // namespace gemmsmith::cuda
