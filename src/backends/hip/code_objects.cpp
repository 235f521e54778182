#include "backends/hip/code_objects.hpp"

#ifdef GEMMSMITH_CODE_OBJECTS
#define GEMMSMITH_EMBED(target)                                                 \
  asm(".pushsection .rodata\n.balign 4096\ngemmsmith_" #target                  \
      ":\n"                                                                     \
      ".incbin \"" GEMMSMITH_CODE_OBJECTS "/" #target ".hsaco\"\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char gemmsmith_##target[];

GEMMSMITH_EMBED(gfx942)
GEMMSMITH_EMBED(gfx950)
GEMMSMITH_EMBED(gfx1201)
#endif

namespace gemmsmith::hip {

const void* code_object([[maybe_unused]] Target target) {
#ifdef GEMMSMITH_CODE_OBJECTS
  return std::array{+gemmsmith_gfx942, +gemmsmith_gfx950, +gemmsmith_gfx1201}.at(
      static_cast<std::size_t>(target));
#else
  return nullptr;
#endif
}

}  // namespace gemmsmith::hip
