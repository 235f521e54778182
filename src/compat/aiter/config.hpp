// The JSON configs of aiter's Triton kernels: one file for each architecture, family and weight shape.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "compat/aiter/fault.hpp"
#include "gemmsmith/problem.hpp"
#include "io/json.hpp"

namespace gemmsmith::aiter {

enum class Layout : std::uint8_t { nested, flat };

struct ConfigName {
  std::string arch;
  std::string family;       ///< Such as "GEMM-A8W8".
  std::string suffix = {};  ///< Such as "N=6144-K=4096"; empty for the family's default.
  Layout layout = Layout::nested;
  std::string backend = "triton";  ///< It is empty for the flat layout's common folder.

  /// Returns nothing for a path that aiter would not look at.
  static std::optional<ConfigName> of(const std::filesystem::path& path);
  /// The path is relative to aiter's `configs` folder.
  [[nodiscard]] std::filesystem::path path() const;
  [[nodiscard]] ConfigName in(Layout other) const;
};

/// The family of kernels that runs the problem; empty if there is none.
std::string config_family(const Problem& call);
std::optional<Precision> precision_of_family(std::string_view family);
std::string shape_suffix(const Problem& problem);
/// The only values that aiter tries in `M_LEQ_` and `M_GEQ_` keys.
std::vector<std::int64_t> bounds_of(std::string_view family);

struct Config {
  std::filesystem::path source;
  ConfigName name;  ///< It has no architecture or family if the path tells none.
  std::vector<io::JsonMember> members;

  /// Throws InputError with the file and the cause.
  static Config load(const std::filesystem::path& path);
  [[nodiscard]] std::string text() const;

  [[nodiscard]] const io::JsonMember* find(std::string_view key) const;
  /// Returns null if aiter would raise an error.
  [[nodiscard]] const io::JsonMember* entry_for(std::int64_t m) const;
  [[nodiscard]] std::vector<Fault> faults() const;
};

/// How an entry divides the work, after the corrections that aiter makes to it.
struct Tiling {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t splits = 1;

  static Tiling of(const io::JsonMember& entry, std::string_view family, std::int64_t problem_k);
  /// Why its results would be wrong; empty if they would not. `problem_k` is 0 if it is not known.
  [[nodiscard]] std::string scale_fault(std::string_view family, std::int64_t problem_k) const;
};

/// aiter reads a family from the folder of the first of these that exists, and from no other.
std::vector<ConfigName> default_names(const std::string& arch, const std::string& family);

/// Every config below a folder, in the order of their paths.
std::vector<Config> load_configs(const std::filesystem::path& root);

}  // namespace gemmsmith::aiter
