// From problems and operands to the kernels' arguments and grids.
#pragma once

#include <memory>

#include "backends/backend.hpp"
#include "backends/hip/config.hpp"
#include "backends/hip/module.hpp"

namespace gemmsmith {
struct Normalizer;
struct Quantizer;
}  // namespace gemmsmith

namespace gemmsmith::hip {

/// `config` has a schedule for the problem.
std::unique_ptr<const Launcher> make_launcher(Module& module, const Problem& problem, const Config& config,
                                              const Device& device);

/// `problem.b` describes the plain weights.
std::size_t packed_bytes(const Problem& problem);
void launch_pack(Module& module, const Problem& problem, const void* plain, void* packed, Stream stream);
void launch_unpack(Module& module, const Problem& problem, const void* packed, void* plain, Stream stream);

void launch_silu_and_mul(Module& module, DType type, std::int64_t rows, std::int64_t columns, const void* in,
                         std::int64_t in_ld, void* out, std::int64_t out_ld, Stream stream);
void launch_quantize(Module& module, const Quantizer& quantizer, Stream stream);
void launch_normalize(Module& module, const Normalizer& normalizer, Stream stream);
void launch_spacer(Module& module, Stream stream);

}  // namespace gemmsmith::hip
