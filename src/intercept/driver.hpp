// What the program's own CUDA driver says of the calling thread. Asking changes nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "gemmsmith/operands.hpp"

namespace gemmsmith::intercept {

struct Gpu {
  int index = 0;
  std::string name;
  int multiprocessors = 0;
};

/// Null unless a GPU's primary context is current: our kernels run in no other. It lives as long as the
/// process.
const Gpu* current_gpu();

/// A green context owns only some multiprocessors. Its streams can be used while the primary one is current.
bool is_in_green_context(Stream stream);

struct Capture {
  void* graph = nullptr;
  std::uint64_t id = 0;
};

/// The graph that the stream is recording, if any.
std::optional<Capture> capture_on(Stream stream);

}  // namespace gemmsmith::intercept
