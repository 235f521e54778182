// The instructions of AMX, and the permission to use them.
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "backends/cpu/amx.hpp"
#include "backends/cpu/units/amx_tile.hpp"
#include "core/files.hpp"
#include "core/variables.hpp"

namespace gemmsmith::cpu::amx {

#ifdef __x86_64__
namespace {

/// GCC's intrinsics take only literals for registers, and do not tell the compiler what memory they read.
struct Instructions {
  static void configure(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
  static void release() { asm volatile("tilerelease"); }

  template <int kTile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "n"(kTile));
  }
  template <int kTile>
  static void load(const void* from, std::int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "n"(kTile) : "memory");
  }
  template <int kTile>
  static void load_once(const void* from, std::int64_t stride) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "n"(kTile) : "memory");
  }
  template <int kTile>
  static void store(void* to, std::int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "n"(kTile) : "memory");
  }
  template <DType kType, int kSums, int kLeft, int kRight>
  static void dot() {
    if constexpr (kType == DType::bf16)
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(kLeft), "n"(kRight));
    if constexpr (kType == DType::i8)
      asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(kLeft), "n"(kRight));
  }
};

std::string_view reason_for_absence() {
  static const bool on = switch_variable("GEMMSMITH_AMX", true);
  if (!on) return "GEMMSMITH_AMX turns it off";
  if (!__builtin_cpu_supports("amx-bf16") || !__builtin_cpu_supports("amx-int8")) return "this CPU has none";
  return {};
}

Access ask() {
  // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which headers before Linux 5.16 lack.
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  if (!is_present()) return {.why_none = std::string(reason_for_absence())};
  if (syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0) return {&kUnit<Instructions>};
  if (errno == ENOSPC) return {.why_none = "a thread's signal stack is too small for its registers"};
  return {.why_none = "the operating system refuses its registers: " + last_system_error()};
}

}  // namespace
#else
namespace {

std::string_view reason_for_absence() { return "this CPU has none"; }
Access ask() { return {.why_none = std::string(reason_for_absence())}; }

}  // namespace
#endif

bool is_present() { return reason_for_absence().empty(); }

const Access& request_access() {
  // Never destroyed, since other threads may plan while the process exits.
  static const Access* const access = new Access(ask());
  return *access;
}

}  // namespace gemmsmith::cpu::amx
