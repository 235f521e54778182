// The results file of PyTorch's TunableOp, written from hipBLASLt's winners.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "formats/hipblaslt/tuning_file.hpp"

namespace gemmsmith::formats {

/// PyTorch takes a file only if these are exactly those of its own installation.
using Validators = std::map<std::string, std::string>;

/// Those of a results file that PyTorch wrote. Throws InputError if it has none.
Validators read_validators(const std::filesystem::path& path);

struct TunableOpResults {
  /// Throws InputError unless the validators name the library and the GPU that the winners belong to.
  TunableOpResults(const hipblaslt::TuningFile& winners, const Validators& validators);

  std::string text;
  std::int64_t rows = 0;
  std::int64_t left_out = 0;  ///< Products that PyTorch does not make, or does not tell from another row.
};

}  // namespace gemmsmith::formats
