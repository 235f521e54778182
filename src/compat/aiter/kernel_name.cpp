#include "compat/aiter/kernel_name.hpp"

#include <vector>

#include "io/text.hpp"

namespace gemmsmith::aiter {
namespace {

using Numbers = std::vector<int>;

/// The result is empty unless the field is numbers joined by x.
Numbers numbers_in(std::string_view field) {
  Numbers numbers;
  while (!field.empty()) {
    const std::optional<std::uint16_t> number = to_integer<std::uint16_t>(take_until(field, 'x'));
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

KernelName KernelName::parse(std::string_view name) {
  if (contains(name, "_ZN")) {
    const std::string_view tile = name.substr(name.rfind('_') + 1, name.size() - name.rfind('_') - 2);
    return {"asm", std::string(numbers_in(tile).size() == 2 ? tile : "")};
  }
  if (!name.starts_with("a8w8_") && !name.starts_with("a4w4_") && !name.starts_with("bf16_batched"))
    return {};
  KernelName kernel{.aqrm = name.ends_with("_aqrm")};
  std::vector<std::string_view> fields;
  while (!name.empty()) {
    const std::string_view field = take_until(name, '_');
    if (fields.empty() && numbers_in(field).empty()) {
      kernel.family.append(kernel.family.empty() ? "" : "_").append(field);
    } else {
      fields.push_back(field);
    }
  }
  // CK's tile starts with the number of threads. CK-Tile's is followed by its warps and their tile.
  const bool is_ck_tile = kernel.family.ends_with("_cktile");
  const auto tile = std::ranges::find(fields, is_ck_tile ? 3U : 4U,
                                      [](std::string_view field) { return numbers_in(field).size(); });
  if (tile == fields.end()) return {};
  kernel.tile = is_ck_tile ? *tile : tile->substr(tile->find('x') + 1);
  if (kernel.family == "a8w8_blockscale_cktile" && fields.end() - tile > 2) {
    const Numbers warps = numbers_in(tile[1]);
    kernel.has_eight_warps =
        warps.size() == 3 && std::int64_t{warps[0]} * warps[1] * warps[2] == 8 && tile[2].ends_with("x128");
  }
  return kernel;
}

std::int64_t KernelName::slices(std::int64_t split_k, bool is_fp4) const {
  const bool is_exponent = is_fp4 || (!family.empty() && family != "asm");
  return is_exponent ? std::int64_t{1} << std::min<std::int64_t>(split_k, 30)
                     : std::max<std::int64_t>(split_k, 1);
}

}  // namespace gemmsmith::aiter
