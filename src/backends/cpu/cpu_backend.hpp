#pragma once

#include "backends/backend.hpp"
#include "backends/cpu/amx.hpp"

namespace gemmsmith::cpu {

const Backend& backend();

using AmxSource = const amx::Access& (*)();

/// The same on another matrix unit than the processor's, such as an emulated one.
std::unique_ptr<const Backend> make_backend(AmxSource request_amx);

}  // namespace gemmsmith::cpu
