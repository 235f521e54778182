#include "backends/cuda/cublaslt/algorithm.hpp"

#include <algorithm>
#include <charconv>
#include <string>

#include "core/extent.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cublaslt {
namespace {

constexpr int kMostSuggestions = 8;
constexpr int kShortestSplit = 128;
constexpr std::string_view kKernelPrefix = "algo";

struct Setting {
  const char* knob;
  cublasLtMatmulAlgoConfigAttributes_t attribute;
  std::size_t bytes;  ///< The low ones of an int: CUDA's hosts are all little-endian.
};

constexpr std::array<Setting, std::tuple_size_v<decltype(Configuration::settings)>> kSettings = {{
    {"tile", CUBLASLT_ALGO_CONFIG_TILE_ID, 4},
    {"stages", CUBLASLT_ALGO_CONFIG_STAGES_ID, 4},
    {"splitk", CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4},
    {"reduce", CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4},
    {"swizzle", CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4},
    {"custom", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4},
    {"inner", CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 2},
    {"cluster", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2},
}};

int read_setting(const cublasLtMatmulAlgo_t& algorithm, cublasLtMatmulAlgoConfigAttributes_t attribute,
                 std::size_t bytes) {
  int value = 0;
  std::size_t written = 0;
  check(library().MatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, bytes, &written),
        "reading an algorithm's settings");
  return value;
}

Configuration read_configuration(const cublasLtMatmulAlgo_t& algorithm) {
  Configuration configuration{.id = read_setting(algorithm, CUBLASLT_ALGO_CONFIG_ID, sizeof(int))};
  std::ranges::transform(kSettings, configuration.settings.begin(), [&](const Setting& setting) {
    return read_setting(algorithm, setting.attribute, setting.bytes);
  });
  return configuration;
}

/// The other schemes round partial sums to D's type.
std::uint32_t exact_reductions(const Problem& problem) {
  return bits_of(problem.d.type) >= 32 ? CUBLASLT_REDUCTION_SCHEME_MASK
                                       : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
}

/// Algorithm 23 was seen to round to D's type before it added the bias when K was split, and 24 when it read
/// C. The others from before Hopper are taken to do the same.
bool rounds_before_bias(const Problem& problem, const cublasLtMatmulAlgo_t& algorithm) {
  constexpr int kLastOldAlgorithm = 31;
  return problem.epilogue.has_bias && bits_of(problem.d.type) < 32 &&
         read_configuration(algorithm).id <= kLastOldAlgorithm &&
         (problem.epilogue.reads_c || read_setting(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4) > 1);
}

/// Where a kernel lacks GELU, the library applies it to the rounded result in a second pass. That was seen
/// with algorithms 11, 13, 16 and 42, and with 24 when K was split, so only Hopper's main one is trusted.
bool rounds_before_gelu(const Problem& problem, const cublasLtMatmulAlgo_t& algorithm) {
  constexpr int kHopperAlgorithm = 66;
  return problem.epilogue.activation == Activation::gelu &&
         (read_configuration(algorithm).id != kHopperAlgorithm ||
          read_setting(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4) > 1);
}

bool rounds_twice(const Problem& problem, const cublasLtMatmulAlgo_t& algorithm) {
  return rounds_before_bias(problem, algorithm) || rounds_before_gelu(problem, algorithm);
}

struct Alignment {
  cublasLtMatmulPreferenceAttributes_t offered;
  cublasLtMatmulAlgoCapAttributes_t needed;
  std::uint32_t bytes;
};

std::array<Alignment, 4> alignments_of(const Problem& problem) {
  const auto of = [&](const Matrix& matrix) {
    return static_cast<std::uint32_t>(alignment_class(matrix, problem.batch));
  };
  // With beta = 0, D stands in for C.
  const std::uint32_t c = problem.epilogue.reads_c ? std::min(of(problem.c), of(problem.d)) : of(problem.d);
  return {
      {{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES, of(problem.b)},
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_B_BYTES, of(problem.a)},
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_C_BYTES, c},
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES, of(problem.d)}}};
}

/// The library's own check knows nothing of our limits or of the pointers. Returns the bytes of workspace.
std::size_t check_fit(cublasLtHandle_t handle, const Problem& problem, const Operation& operation,
                      const cublasLtMatmulAlgo_t& algorithm) {
  cublasLtMatmulHeuristicResult_t result{};
  check(library().MatmulAlgoCheck(handle, operation.description.get(), operation.weights.get(),
                                  operation.tokens.get(), operation.c.get(), operation.d.get(), &algorithm,
                                  &result),
        "checking the algorithm against the problem");
  if (result.workspaceSize > kWorkspaceBytes)
    throw Unsupported("the cuBLASLt algorithm needs over 32 MB of workspace");
  if ((read_setting(algorithm, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4) & ~exact_reductions(problem)) != 0) {
    throw Unsupported("the cuBLASLt algorithm rounds partial sums to the output type");
  }
  if (rounds_twice(problem, algorithm)) {
    throw Unsupported("the cuBLASLt algorithm may round to the output type before the bias or GELU");
  }
  for (const Alignment& alignment : alignments_of(problem)) {
    std::uint32_t needed = 0;
    std::size_t written = 0;
    check(library().MatmulAlgoCapGetAttribute(&algorithm, alignment.needed, &needed, sizeof needed, &written),
          "reading an algorithm's needs");
    if (needed > alignment.bytes) {
      throw Unsupported("the cuBLASLt algorithm needs rows aligned to " + std::to_string(needed) + " bytes");
    }
  }
  return result.workspaceSize;
}

}  // namespace

Solution solution_of(const Configuration& configuration) {
  Solution solution{kBackendName, std::string(kKernelPrefix) + std::to_string(configuration.id)};
  for (std::size_t i = 0; i < kSettings.size(); ++i) {
    if (configuration.settings[i] != 0)
      solution.knobs.push_back({kSettings[i].knob, configuration.settings[i]});
  }
  return solution;
}

Configuration configuration_of(const Solution& solution) {
  Configuration configuration;
  const std::string& kernel = solution.kernel;
  std::from_chars(kernel.data() + std::min(kKernelPrefix.size(), kernel.size()),
                  kernel.data() + kernel.size(), configuration.id);
  if (solution_of(configuration).kernel != kernel) {
    throw Unsupported("cuBLASLt has no kernel named '" + kernel + "': 'algo' and a number is expected");
  }
  for (const Knob& knob : solution.knobs) {
    const auto* const setting = std::ranges::find(kSettings, knob.name, &Setting::knob);
    if (setting == kSettings.end()) throw Unsupported("cuBLASLt has no knob named '" + knob.name + "'");
    const int value = solution.knob(knob.name);
    if (setting->bytes == 2 && (value < 0 || value > UINT16_MAX)) {
      throw Unsupported("cuBLASLt's knob '" + knob.name + "' must lie between 0 and 65535");
    }
    configuration.settings[setting - kSettings.begin()] = value;
  }
  return configuration;
}

std::vector<Algorithm> suggest(cublasLtHandle_t handle, const Problem& problem, const Operation& operation) {
  cublasLtMatmulPreference_t preference = nullptr;
  check(library().MatmulPreferenceCreate(&preference), "stating preferences");
  const std::unique_ptr<cublasLtMatmulPreferenceOpaque_t, Release> owner(preference);
  const auto prefer = [preference](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(library().MatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
          "stating preferences");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{kWorkspaceBytes});
  // Given the room, the library splits even a K of 10 into 18 parts, and takes three times as long.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         problem.k < kShortestSplit ? 0U : exact_reductions(problem));
  // A single column is as aligned as its start, and the library is up to twice as fast if it knows that.
  Problem offered = problem;
  for (Matrix* matrix : {&offered.c, &offered.d}) matrix->ld = matrix->ld == 1 ? 0 : matrix->ld;
  for (const Alignment& alignment : alignments_of(offered)) prefer(alignment.offered, alignment.bytes);

  std::vector<cublasLtMatmulHeuristicResult_t> results(kMostSuggestions);
  int count = 0;
  check(library().MatmulAlgoGetHeuristic(handle, operation.description.get(), operation.weights.get(),
                                         operation.tokens.get(), operation.c.get(), operation.d.get(),
                                         preference, kMostSuggestions, results.data(), &count),
        "asking for algorithms");
  results.resize(count);
  std::vector<Algorithm> algorithms;
  for (const cublasLtMatmulHeuristicResult_t& result : results) {
    if (result.state != CUBLAS_STATUS_SUCCESS || rounds_twice(problem, result.algo)) continue;
    const Configuration configuration = read_configuration(result.algo);
    if (std::ranges::count(algorithms, configuration, &Algorithm::configuration) == 0) {
      algorithms.push_back({configuration, result.algo, result.workspaceSize, &result == results.data()});
    }
  }
  return algorithms;
}

Algorithm configure(cublasLtHandle_t handle, const Problem& problem, const Operation& operation,
                    const Configuration& configuration) {
  const cudaDataType output = data_type(problem.d.type);
  cublasLtMatmulAlgo_t algorithm{};
  check(library().MatmulAlgoInit(handle, operation.compute_type, operation.scalar_type,
                                 data_type(problem.b.type), data_type(problem.a.type), output, output,
                                 configuration.id, &algorithm),
        "finding the algorithm");
  for (std::size_t i = 0; i < kSettings.size(); ++i) {
    check(library().MatmulAlgoConfigSetAttribute(&algorithm, kSettings[i].attribute,
                                                 &configuration.settings[i], kSettings[i].bytes),
          "setting the algorithm's knobs");
  }
  return {configuration, algorithm, check_fit(handle, problem, operation, algorithm)};
}

}  // namespace gemmsmith::cublaslt
