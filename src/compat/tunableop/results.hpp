// The results file of PyTorch's TunableOp, written from hipBLASLt's winners.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "compat/hipblaslt/tuning_file.hpp"
#include "io/exported_files.hpp"

namespace gemmsmith::tunableop {

/// PyTorch takes a file only if these are exactly those of its own installation.
using Validators = std::map<std::string, std::string>;

/// Reads the validators of a results file that PyTorch wrote. Throws InputError if it has none.
Validators read_validators(const std::filesystem::path& path);

struct Results {
  /// Throws InputError unless the validators name the library and the GPU that the winners belong to.
  Results(const hipblaslt::TuningFile& winners, const Validators& validators);

  std::string text;
  std::int64_t rows = 0;
  std::int64_t left_out = 0;  ///< GEMMs that PyTorch does not make, or does not tell from another row.
};

/// Writes the results file, and returns the figures for `gemmsmith export --json`.
io::Record export_results(const hipblaslt::TuningFile& winners, const Validators& validators,
                          io::ExportedFiles& files);

}  // namespace gemmsmith::tunableop
