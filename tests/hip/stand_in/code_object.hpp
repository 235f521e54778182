// Reads a real code object, as the runtime's loader does.
#pragma once

#include <elf.h>

#include <cstdint>
#include <cstring>
#include <string>

namespace gemmsmith::hip::stand_in {

/// The start of a kernel's descriptor.
struct Descriptor {
  std::uint32_t lds_bytes;
  std::uint32_t scratch_bytes;
  std::uint32_t params_bytes;
};

class CodeObject {
 public:
  explicit CodeObject(const void* image) : image_(static_cast<const char*>(image)) {}

  /// Empty unless it is a linked image for one of our targets. The numbers are LLVM's EF_AMDGPU_MACH.
  [[nodiscard]] std::string arch() const {
    const auto& header = *at<Elf64_Ehdr>(0);
    if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN ||
        header.e_machine != EM_AMDGPU)
      return "";
    switch (header.e_flags & 0xFF) {
      case 0x4C: return "gfx942";
      case 0x4F: return "gfx950";
      case 0x4E: return "gfx1201";
      default: return "";
    }
  }

  /// Null if there is no such kernel.
  [[nodiscard]] const Descriptor* find(const std::string& kernel) const {
    const auto& header = *at<Elf64_Ehdr>(0);
    const auto* const sections = at<Elf64_Shdr>(header.e_shoff);
    for (const Elf64_Shdr* table = sections; table != sections + header.e_shnum; ++table) {
      for (std::size_t i = 0; table->sh_type == SHT_DYNSYM && i < table->sh_size / sizeof(Elf64_Sym); ++i) {
        const Elf64_Sym& symbol = at<Elf64_Sym>(table->sh_offset)[i];
        if (at<char>(sections[table->sh_link].sh_offset + symbol.st_name) != kernel + ".kd") continue;
        const Elf64_Shdr& home = sections[symbol.st_shndx];
        return at<Descriptor>(home.sh_offset + symbol.st_value - home.sh_addr);
      }
    }
    return nullptr;
  }

 private:
  template <typename Part>
  [[nodiscard]] const Part* at(std::size_t offset) const {
    return reinterpret_cast<const Part*>(image_ + offset);
  }

  const char* image_;
};

}  // namespace gemmsmith::hip::stand_in
