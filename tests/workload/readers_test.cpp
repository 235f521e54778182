#include <fmt/core.h>
#include <gtest/gtest.h>

#include <sstream>

#include "io/json.hpp"
#include "io/yaml.hpp"
#include "support.hpp"
#include "workload/line_cache.hpp"
#include "workload/reading.hpp"
#include "workload/torch_operator.hpp"

namespace gemmsmith::workload {
namespace {

using test::refuses;

Reading read(const std::string& text, const ReadOptions& options = {}, const std::string& name = "log") {
  std::istringstream stream(text);
  return read_stream(stream, name, options);
}

/// "COUNT x PROBLEM" for each problem.
std::string listing(const Reading& reading) {
  std::string text;
  for (const auto& entry : reading.workload.entries())
    text += fmt::format("{}{} x {}", text.empty() ? "" : "; ", entry.count, to_string(entry.problem));
  return text;
}

const std::string kLinear = "m=8 n=1280 k=512 a=bf16 b=bf16 d=bf16";
const std::string kBench =
    "hipblaslt-bench --api_method c -m 1280 -n 8 -k 512 --lda 512 --ldb 512 --ldc 1280 --ldd 1280  "
    "--stride_a 0 "
    "--alpha 1.000000 --beta 0.000000 --transA T --transB N --batch_count 1  --a_type bf16_r --b_type bf16_r "
    "--c_type bf16_r --d_type bf16_r --bias_type f32_r   --compute_type f32_r ";

std::string replaced(std::string text, const std::string& part, const std::string& by) {
  return text.replace(text.find(part), part.size(), by);
}

TEST(Readers, EveryFormatGivesTheSameLinearLayer) {
  const std::string desc = "type=R_16BF rows=";
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): long lines are split.
  for (const std::string& text : std::vector<std::string>{
           kBench,
           kBench + "--algo_method index --solution_index 77 --activation_type none --any_stride --iters 0",
           "hipblaslt-bench -m 1280 -n 8 -k 512 --lde 1280 --beta 0 --transA T --transB N -r bf16_r",
           "- { function: matmul, M: 1280, N: 8, K: 512, transA: T, transB: N, scaleB: 0, : , a_type: "
           "bf16_r, b_type: bf16_r, c_type: bf16_r, d_type: bf16_r, compute_type: c_f32_r, call_count: 1 }",
           "./rocblas-bench -f gemm_ex --transposeA T --transposeB N -m 1280 -n 8 -k 512 --a_type bf16_r "
           "--lda 512 --b_type bf16_r --ldb 512 --beta 0 --c_type bf16_r --ldc 1280 --d_type bf16_r --ldd "
           "1280 --compute_type f32_r",
           fmt::format(
               "[2026-01-02 03:04:05][cublasLt][7][Trace][cublasLtTSTMatmul] A=0X1 Adesc=[{0}512 cols=1280 "
               "ld=512] Bdesc=[{0}512 cols=8 ld=512] Cdesc=[{0}1280 cols=8 ld=1280] Ddesc=[{0}1280 cols=8 "
               "ld=1280] computeDesc=[computeType=COMPUTE_32F transa=OP_T] beta=0 outOfPlace=0",
               desc),
           "Validator,PT_VERSION,2.9.0\nGemmTunableOp_BFloat16_TN,tn_1280_8_512_ld_512_512_1280,Default,0.01",
           "M,N,K,bias,dtype,outdtype,scaleAB\n8,1280,512,False,torch.bfloat16,torch.bfloat16,False",
           "- in_dtype: bfloat16\n  m: 8\n  n: 1280\n  k: 512\n  transA: T\n  transB: N",
           kLinear + " | device=card | solution=own.a | source=model"}) {
    const Reading reading = read(text + '\n');
    EXPECT_EQ(listing(reading), "1 x " + kLinear) << text;
    EXPECT_EQ(reading.skipped(), 0) << text;
  }
  // NOLINTEND(bugprone-suspicious-missing-comma)
}

TEST(Readers, StridesOrdersScalesAndEpiloguesAreKept) {
  const auto read_with = [](const std::string& part, const std::string& by) {
    return listing(read(replaced(kBench, part, by) + '\n'));
  };
  EXPECT_EQ(read_with("--ldb 512", "--ldb 65536"), "1 x " + kLinear + " a_ld=65536");
  EXPECT_EQ(read_with("--transA T", "--transA N --lda 1288"),
            "1 x " + kLinear + " b_order=row_major b_ld=1288");
  EXPECT_EQ(read_with("--beta 0.000000", "--beta 1 --bias_vector --activation_type gelu"),
            "1 x " + kLinear + " reads_c=1 has_bias=1 activation=gelu");
  EXPECT_EQ(
      read_with("--a_type bf16_r --b_type bf16_r", "--a_type f8_r --b_type bf8_r --scaleA v --scaleB s"),
      "1 x m=8 n=1280 k=512 a=e5m2 b=e4m3 d=bf16 a_scales=tensor b_scales=rowwise");
}

TEST(Readers, CountsComeFromRepeatsUniqAndColumnsButNotFromRanks) {
  EXPECT_EQ(listing(read(fmt::format("{0}\n     12 {0}\n3: {0}\n[rank 5] /opt/bin/{0}\n", kBench))),
            "15 x " + kLinear);
  EXPECT_EQ(listing(read(std::string(2000, '\0') + kBench + '\n')), "1 x " + kLinear);
  EXPECT_EQ(listing(read("      3 GemmTunableOp_BFloat16_TN,tn_1280_8_512\n")), "3 x " + kLinear);
  EXPECT_EQ(listing(read("hipblaslt-bench,call_count\n" + kBench + ",40\n")), "40 x " + kLinear);
  EXPECT_EQ(listing(read("M,N,K,count\n8,1280,512,5\n8,1280,512,2\n")), "7 x " + kLinear);
}

TEST(Readers, SkippedLinesAndUnsupportedCallsAreCountedWithTheirCause) {
  const Reading reading = read(
      fmt::format("INFO starting\n{}\n{}\n{}--gradient\n{}\n{}{}\n", replaced(kBench, "-k 512", "-k lots"),
                  kBench, kBench, replaced(kBench, "bf16_r", "f32_c"), kBench.substr(0, 60), kBench));
  EXPECT_EQ(listing(reading), "1 x " + kLinear);
  EXPECT_EQ(reading.foreign.lines, 1);
  ASSERT_EQ(reading.malformed.lines, 2);
  EXPECT_EQ(reading.malformed.first[0].where, "log:2");
  EXPECT_TRUE(reading.malformed.first[0].cause.starts_with("k is 'lots'"));
  EXPECT_EQ(reading.unsupported.at("gradient epilogues are not supported").where, "log:4");
  EXPECT_EQ(reading.unsupported.at("complex types are not supported").calls, 1);
}

TEST(Readers, ALogCutAnywhereIsRefusedOrReadRightly) {
  for (std::size_t kept = 1; kept < kBench.size(); ++kept) {
    try {
      EXPECT_EQ(listing(read(kBench + '\n' + kBench.substr(0, kept))), "2 x " + kLinear) << kept;
    } catch (const InputError& error) {
      EXPECT_TRUE(std::string(error.what()).starts_with("log:2: the file is truncated")) << error.what();
    }
  }
}

TEST(Readers, ATunableOpRowOfOneTokenNeedsNoLineEnd) {
  EXPECT_EQ(listing(read("GemmTunableOp_float_TN,tn_64_1_1_ld_1_1_1")), "1 x m=1 n=64 k=1 a=f32 b=f32 d=f32");
  EXPECT_TRUE(refuses([] { read("GemmTunableOp_float_TN,tn_64_2_1_ld_1_1_6"); }, "truncated"));
}

TEST(Readers, CountsSurviveMoreTextsThanTheCacheHolds) {
  const std::string served = kLinear + " | device=card | solution=own.a | source=model\n";
  std::string text = served + served;
  for (std::size_t i = 0; i <= LineCache::kMostLines; ++i)
    text += fmt::format("GemmTunableOp_BFloat16_TN,tn_1280_8_512,{}\n", i);
  const Reading reading = read(text + served);
  EXPECT_EQ(listing(reading), fmt::format("{} x {}", LineCache::kMostLines + 4, kLinear));
  EXPECT_EQ(reading.workload.entries().at(0).served.at({"card", "own.a"}), 3);
}

TEST(Readers, ACsvAsPeopleSaveItReadsLikeACleanOne) {
  for (const std::string& text : std::vector<std::string>{
           "\xEF\xBB\xBFM,N,K\r\n8,1280,512\r\n", "m;n;k\r8;1280;512\r",
           "Our shapes,,\n\n K , M , N \n512,8,1280\n,,\n", "\"M\",\"N\",\"K\"\n\"8\",\"1,280\",\"512.0\"",
           "M,N,K,note\n8,1280,512,\"two\nlines\"\n8,1280,512,Total\n", "M,N,K,note\n8,1280,512,a 5\" disk\n",
           "M N  K\n8 1280  512\n", "M\tN\tK\r\n8\t1280\t512\r\n"}) {
    EXPECT_EQ(listing(read(text)), "1 x " + kLinear) << text;
  }
}

TEST(Readers, TextThatIsNotUtf8IsRefusedWithTheWayToConvertIt) {
  std::string utf16;
  for (const char letter : std::string("M,N,K\r\n8,1280,512\r\n")) utf16 += {letter, '\0'};
  for (const std::string& text : {utf16, "\xFF\xFE" + utf16, '\0' + utf16, std::string(5 << 20, '\xFF')})
    EXPECT_TRUE(refuses([&] { read(text); }, "log:1: is not UTF-8 text. Save it as UTF-8, or convert it"));
  EXPECT_TRUE(refuses([] { read("M,N,K,note\n8,1280,512,\xB5s\n"); }, "log:2: is not UTF-8"));
  EXPECT_EQ(listing(read("M,N,K,note\n8,1280,512,\u00B5s\n")), "1 x " + kLinear);
}

TEST(Readers, AShapeInYamlMayBeWrittenInAnyStyle) {
  for (const char* const text : {
           "- m: 8\n  n: 1280\n  k: 512\n  tile:\n    m: 128\n    n: 64\n",
           "- m: 8\n  tiles:\n    - {m: 128, n: 64, k: 32}\n  n: 1280\n  k: 512\n",
           "- {m: 8, n: 1280, k: 512}\n",
           "# m n k\n---\n-\n  m: 8 # tokens\n  n: '1280'\n  k: 512\n...\n",
           "\xEF\xBB\xBF- {M: 8,\r\n   N: 1280, \"K\": 512, note: \"a, b: #c}\"}",
           "shapes:\n  - name: up\n    sizes: [{m: 8, n: 1280, k: 512}]\n",
           "a: &a {n: 1280, m: 1}\nb: &b {n: 2, k: &k 512}\nshapes:\n- M: 8\n  <<: [*a, *b]\n  other: *k\n",
       }) {
    const Reading reading = read(text);
    EXPECT_EQ(listing(reading), "1 x " + kLinear) << text;
    EXPECT_EQ(reading.skipped(), 0) << text;
  }
  EXPECT_EQ(listing(read("```yaml\n- {m: 8, n: 1280, k: 512}\n```\n")), "1 x " + kLinear);
  EXPECT_EQ(listing(read("Our shapes\n\n- &a {m: 8, n: 1280, k: 512}\n- *a\n- {<<: *a, count: 3}\n")),
            "5 x " + kLinear);
}

TEST(Readers, AnEditedProfileLineIsReadAsYaml) {
  const std::string line = "- { function: matmul, M: 1280, N: 8, K: 512, : , transA: T, precision: bf16_r, ";
  for (const char* const more : {"tile: {K: 1, M: 2} }\n", "note: 'a, M: 2' }\n"})
    EXPECT_EQ(listing(read(line + more)), "1 x " + kLinear) << more;
}

TEST(Readers, YamlAndALogMayShareAFile) {
  EXPECT_EQ(listing(read(kBench + "\n- {m: 8, n: 1280, k: 512}\n")), "2 x " + kLinear);
  const Reading reading = read("Sampling:\n- top k: 50, n: 1\nready\n" + kBench + '\n');
  EXPECT_EQ(listing(reading), "1 x " + kLinear);
  EXPECT_EQ(reading.foreign.lines, 3);
}

TEST(Readers, FaultsInYamlNameTheLine) {
  const std::string start = "# shapes\n- &a0 {m: 8, n: 1280, k: 512}\n";
  std::string doubling = start;
  for (int i = 1; i < 30; ++i) doubling += fmt::format("- &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  std::string copies = start + "- &long " + std::string(1 << 20, 'x') + '\n';
  for (int i = 0; i < 200; ++i) copies += "- *long\n";
  for (const auto& fault : std::vector<std::pair<std::string, std::string>>{
           {start + "- m: 8\n n: 4\n", "log:4: not valid YAML"},
           {start + "- {m: 8, n: 4", "not valid YAML"},
           {start + "- m: \x01\n", "log:3: not valid YAML"},
           {start + "- k: 8\n  m: 1", "log:3: the file is truncated"},
           {start + "- *b\n", "log:3: the alias 'b' has no anchor"},
           {start + "- <<: 3\n", "log:3: << takes a mapping"},
           {start + "- " + std::string(100'000, '['), "log:3: is nested deeper than the limit of 32"},
           {copies, "aliases expand past the limit of 128 MiB"}}) {
    EXPECT_TRUE(refuses([&] { read(fault.first); }, fault.second));
  }
  EXPECT_TRUE(refuses([&] { io::parse_yaml(doubling, [](const io::YamlNode&, bool) {}); }, "the limit of"));
  EXPECT_TRUE(read("- {m: [1, 8], n: 4, k: 4}\n").malformed.first.at(0).cause.starts_with("m is '[...]'"));
}

TEST(Readers, AnUntypedCsvTakesTheOptionThenItsFilesName) {
  const std::string csv = "M,N,K\n8,256,512\n";
  const auto problem = [&](const ReadOptions& options) {
    return read(csv, options, "a8w8_blockscale_untuned_gemm.csv").workload.entries().at(0).problem;
  };
  EXPECT_EQ(problem({}), make_problem(8, 256, 512, Precision::fp8_block));
  EXPECT_EQ(problem({.precision = Precision::f16}), make_problem(8, 256, 512, Precision::f16));
}

std::string layers_of(const std::string& model, std::int64_t gpus) {
  const std::string path = GEMMSMITH_SOURCE_DIR "/data/models/" + model + ".json";
  std::string text;
  const Reading reading =
      read_inputs(std::vector{path}, {.deployment = {.tensor_parallel = gpus}, .tokens = {4}});
  for (const auto& entry : reading.workload.entries())
    text += fmt::format("{}x{}:{} ", entry.problem.n, entry.problem.k, entry.count);
  return text;
}

TEST(Readers, AModelsConfigGivesOneRanksShareOfItsLayers) {
  // The sizes in AMD's published log of Qwen3-32B on eight GPUs.
  EXPECT_EQ(layers_of("qwen3-32b", 8), "1280x5120:64 5120x1024:64 6400x5120:64 5120x3200:64 18992x5120:1 ");
  EXPECT_EQ(layers_of("mistral-7b", 1),
            "6144x4096:32 4096x4096:32 28672x4096:32 4096x14336:32 32768x4096:1 ");
  EXPECT_EQ(layers_of("deepseek-v3", 8),
            "2112x7168:61 3072x1536:61 4096x512:61 7168x2048:61 4608x7168:3 7168x2304:3 256x7168:58 "
            "512x7168:58 512x7168:58 7168x256:58 16160x7168:1 ");
  EXPECT_TRUE(refuses([] { layers_of("qwen3-8b", 3); }, "q_proj has 32 heads, which --tp 3 does not divide"));
}

std::string input(const std::string& name) {
  return read_file(GEMMSMITH_SOURCE_DIR "/tests/workload/inputs/" + name, 9999);
}

/// "NxK TYPE:COUNT" for each layer, with the weights' type and scaling.
std::string layers_in(const std::string& config, const std::string& name = "config") {
  std::string text;
  const Reading reading = read(config, {.tokens = {4}}, name);
  for (const auto& [problem, count, served, line, traced] : reading.workload.entries()) {
    const std::string scales =
        problem.b_scales.kind == Scaling::none ? "" : fmt::format("/{}", name_of(problem.b_scales.kind));
    text += fmt::format("{}x{} {}{}:{} ", problem.n, problem.k, name_of(problem.b.type), scales, count);
  }
  return text;
}

const std::string kPlainLayers =
    "512x256 bf16:2 256x256 bf16:2 1024x256 bf16:2 256x512 bf16:2 1000x256 bf16:1 ";
const std::string kFp8Layers =
    "512x256 e4m3/tensor:2 256x256 e4m3/tensor:2 1024x256 e4m3/tensor:2 256x512 e4m3/tensor:2 1000x256 "
    "bf16:1 ";

TEST(Readers, AConfigMayHoldPythonsNonFiniteNumbers) {
  EXPECT_EQ(layers_in(input("config_infinity.json")), kPlainLayers);
  EXPECT_EQ(io::flatten_json(R"({"a": -Infinity, "b": "\"NaN", "c": NaN})"),
            (std::vector<std::pair<std::string, std::string>>{{"b", "\"NaN"}}));
}

TEST(Readers, AConfigsQuantisationIsReadOrRefused) {
  const std::string config = input("config_quant_algo.json");
  EXPECT_EQ(layers_in(config), kFp8Layers);
  EXPECT_EQ(
      layers_in(replaced(replaced(config, "FP8", "NVFP4"), "lm_head",
                         R"(*self_attn*", "model.layers.1.mlp.down_proj", "mlp.gate)")),
      "512x256 bf16:2 256x256 bf16:2 1024x256 e2m1/nv:2 256x512 e2m1/nv:1 256x512 bf16:1 1000x256 bf16:1 ");
  EXPECT_EQ(read(replaced(config, "bfloat16", "float16")).workload.entries().at(0).problem.d.type,
            DType::f16);
  for (const char* const scheme : {R"("quant_algo": "W4A16_AWQ")", R"("load_in_4bit": true)",
                                   R"("quant_method": "fp8", "weight_block_size": [1, 32])"}) {
    const std::string other = replaced(config, R"("quant_algo": "FP8")", scheme);
    EXPECT_TRUE(refuses([&] { read(other); }, "without --dtype, ")) << scheme;
    EXPECT_EQ(read(other, {.deployment = {.storage = Storage{Precision::int8}}})
                  .workload.entries()
                  .at(0)
                  .problem.b.type,
              DType::i8);
  }
}

TEST(Readers, AFileBesideAConfigMayHoldItsQuantisation) {
  const test::Scratch folder;
  const auto beside = [&](std::string_view name, std::string_view text) {
    const auto path = folder.file(name, text);
    const std::string layers = layers_in(input("config_infinity.json"), folder / "config.json");
    std::filesystem::remove(path);
    return layers;
  };
  EXPECT_EQ(beside("hf_quant_config.json", R"({"quantization": {"quant_algo": "FP8"}})"), kFp8Layers);
  EXPECT_EQ(beside("hf_quant_config.json",
                   R"({"quantization": {"quant_algo": null, "kv_cache_quant_algo": "FP8"}})"),
            kPlainLayers);
  EXPECT_TRUE(
      refuses([&] { beside("quantize_config.json", R"({"bits": 4})"); }, "quantize_config.json, which lies"));
  EXPECT_TRUE(
      refuses([&] { beside("hf_quant_config.json", "{"); }, "hf_quant_config.json: the JSON is truncated"));
}

TEST(Readers, AMixtureOfExpertsKeepsItsDenseLayers) {
  for (const char* const rule :
       {R"("decoder_sparse_step": 2)", R"("mlp_only_layers": [0, 3])", R"("first_k_dense_replace": 2)"}) {
    const std::string config =
        replaced(input("config_sparse_step.json"), R"("decoder_sparse_step": 2)", rule);
    for (const char* const layer : {" 1536x256 bf16:2 256x768 bf16:2 ", " 8x256 bf16:2 128x256 bf16:2 "})
      EXPECT_NE(layers_in(config).find(layer), std::string::npos) << rule << ": " << layers_in(config);
  }
  const std::string every_fourth =
      replaced(input("config_sparse_step.json"), "decoder_sparse_step\": 2", "moe_layer_freq\": 4");
  EXPECT_NE(layers_in(every_fourth).find(" 128x256 bf16:1 "), std::string::npos);
}

TEST(Readers, RocRollersLinesNameNoActivation) {
  const std::string line = input("no_activation_flag.log");
  EXPECT_EQ(listing(read(line)), "1 x m=64 n=256 k=512 a=e2m1 b=e2m1 d=f32 a_scales=mx b_scales=mx");
  EXPECT_TRUE(refuses([&] { read(line.substr(0, line.find(" --rotating"))); }, "truncated"));
}

TEST(Readers, AnFp8ProductsBiasHasSixteenBits) {
  const auto bias_of = [](const std::string& log) {
    return read(log).workload.entries().at(0).problem.epilogue.bias_type;
  };
  const std::string log = input("fp8_f32_bias.log");
  EXPECT_EQ(bias_of(log), DType::bf16);
  EXPECT_EQ(bias_of(replaced(replaced(log, "R_32F rows", "R_16F rows"), "R_32F rows", "R_8F_E4M3 rows")),
            DType::f16);
}

TEST(Readers, CublasLtsRowOrderIsTheSameMemoryTransposed) {
  EXPECT_EQ(listing(read(input("cublaslt_row_order.log"))), "1 x m=8 n=128 k=48 a=f16 b=f16 d=f16");
  const std::string log = input("cublaslt_all_rows.log");
  EXPECT_EQ(listing(read(log)), "1 x " + kLinear + " a_ld=640");
  EXPECT_EQ(listing(read(replaced(replaced(log, " transb=OP_T", ""), "1280 cols=512 ld=512",
                                  "512 cols=1280 ld=1280"))),
            "1 x " + kLinear + " a_ld=640 b_order=row_major");
  EXPECT_TRUE(read(replaced(log, "transb", "epilogue=EPILOGUE_BIAS transb"))
                  .unsupported.contains("a bias for each token is not supported"));
  EXPECT_TRUE(read(replaced(log, "ORDER_ROW", "ORDER_COL32"))
                  .unsupported.contains("tiled matrix orders are not supported"));
}

TEST(Readers, CublasLogsALineForEachArgument) {
  const std::string log = input("cublas_api.log");
  const Reading reading = read("starting\n" + log);
  const std::string sizes = "1 x m=8 n=512 k=256 ";
  EXPECT_EQ(listing(reading), sizes + "a=bf16 b=bf16 d=bf16; " + sizes + "batch=3 a=f32 b=f32 d=f32");
  EXPECT_EQ(reading.skipped(), 1);
  EXPECT_EQ(reading.unsupported.at("batches given as pointers are not supported").where, "log:52");
  const std::string with_tf32 = replaced(log, "batchCount: type=int; val=3\n",
                                         "batchCount: type=int; val=3\ni!Process=1; "
                                         "MathMode=CUBLAS_TF32_TENSOR_OP_MATH\nI! cuBLAS cublasDestroy_v2\n");
  EXPECT_TRUE(read(with_tf32).workload.entries().at(1).problem.numerics.tf32);
  EXPECT_TRUE(refuses([&] { read(log.substr(0, log.find("12\ni!  computeType"))); },
                      "log:23: the file is truncated"));
  EXPECT_TRUE(read(replaced(log, "i!  n:", "i!  m:"))
                  .malformed.first.at(0)
                  .cause.starts_with("the lines of several calls"));
}

TEST(Readers, VllmsConfigsHaveTheShapeInTheirNames) {
  const std::string config =
      R"({"triton_version": "3.4.0", "16": {"BLOCK_SIZE_M": 64}, "2": {"BLOCK_SIZE_M": 16}})";
  const std::string name =
      "a,K=1/N=576,K=7168,device_name=NVIDIA_H200,dtype=fp8_w8a8,block_shape=[128, 128].json";
  const Reading reading = read(config, {}, name);
  ASSERT_EQ(reading.workload.entries().size(), 2);
  EXPECT_EQ(reading.workload.entries()[0].problem, make_problem(2, 576, 7168, Precision::fp8_block));
  EXPECT_EQ(reading.workload.entries()[1].problem, make_problem(16, 576, 7168, Precision::fp8_block));
  for (const auto& [part, other] :
       {std::pair{"N=576,K=7168", "E=8,N=576"}, {"fp8", "int8"}, {"128]", "64]"}}) {
    const Reading left = read(config, {}, replaced(name, part, other));
    EXPECT_EQ(listing(left), "") << other;
    EXPECT_EQ(left.left_out().calls(), 2) << other;
  }
  EXPECT_TRUE(refuses([&] { read(config); }, "whose shape is only in its name"));
}

/// "COUNT x PROBLEM: US in CALLS" for each problem.
std::string times_in(const Reading& reading) {
  std::string text;
  for (const auto& entry : reading.workload.entries())
    text += fmt::format("{} x m={}: {} in {}; ", entry.count, entry.problem.m, entry.traced.us,
                        entry.traced.calls);
  return text;
}

TEST(Readers, ATracesKernelsBelongToTheOutermostProductOfTheirThread) {
  const std::string trace = input("gpu_trace.json");
  std::string one_line = trace;
  std::erase(one_line, '\n');
  for (const std::string& text : {trace, "\xEF\xBB\xBF\r\n" + one_line}) {
    const Reading reading = read(text);
    EXPECT_EQ(times_in(reading), "3 x m=8: 23 in 2; 1 x m=4: 5 in 1; ");
    EXPECT_EQ(to_string(reading.workload.entries().at(0).problem), kLinear);
    EXPECT_EQ(reading.left_out().remark(4),
              "This covers 4 of 6 calls. Left out: 1 (grouped GEMMs ('vllm::moe_forward') are not read from "
              "traces), 1 "
              "(the operator '_C::marlin_gemm' is not read).\n");
    ASSERT_TRUE(reading.trace);
    EXPECT_EQ(reading.trace->device, "NVIDIA H100 80GB HBM3");
    EXPECT_EQ(reading.trace->us, 100);
    EXPECT_EQ(reading.trace->unseen_us, 40);
  }
}

TEST(Readers, FaultsInATraceNameTheLine) {
  const std::string trace = input("gpu_trace.json");
  const std::string start = "{\"traceEvents\": [\n{\"a\": ";
  for (const auto& fault : std::vector<std::pair<std::string, std::string>>{
           {trace.substr(0, trace.find("cudaGraphLaunch")), "log:15: the JSON is truncated"},
           {replaced(trace, "\"dur\": 40", "\"dur\": \"long\""), "log:16: dur is 'long'"},
           {start + std::string(100'000, '['), "log:2: the JSON is nested more than 64 deep"},
           {start + '"' + std::string(5 << 20, 'x'), "log:2: a value is larger than the limit of 4 MiB"},
           {start + "1}]}", "without any GEMM operator"}}) {
    EXPECT_TRUE(refuses([&] { read(fault.first); }, fault.second));
  }
  EXPECT_EQ(read(replaced(trace, "[4, 512]", "[4, 500]"))
                .unsupported.at("the operands' shapes do not form a product")
                .where,
            "log:12");
}

TEST(Readers, AScaledProductsSchemeIsToldFromItsScales) {
  const auto problem_of = [](const std::string& type, const std::string& scale_type,
                             const std::string& scales) {
    const std::string types =
        fmt::format("['c10::BFloat16', '{0}', '{0}', '{1}', '{1}', '']", type, scale_type);
    const std::string sizes = "[[8, 384], [8, 512], [512, 384], " + scales + ", []]";
    return parse_torch_operator({"_C::cutlass_scaled_mm", sizes, types}).problem;
  };
  const std::string fp8 = "c10::Float8_e4m3fn";
  EXPECT_EQ(problem_of(fp8, "float", "[], [1]"), make_problem(8, 384, 512, Precision::fp8_tensor));
  EXPECT_EQ(problem_of(fp8, "float", "[8, 1], [1, 384]"), make_problem(8, 384, 512, Precision::fp8_rowwise));
  EXPECT_EQ(problem_of(fp8, "float", "[8, 4], [4, 3]").b_scales.kind, Scaling::block);
  EXPECT_EQ(problem_of("signed char", "float", "[8, 1], [384, 1]"),
            make_problem(8, 384, 512, Precision::int8));
  EXPECT_EQ(problem_of("c10::Float4_e2m1fn_x2", "c10::Float8_e4m3fn", "[8192], [24576]"),
            make_problem(8, 384, 1024, Precision::nvfp4));
  EXPECT_TRUE(
      refuses<Unsupported>([&] { problem_of(fp8, "float", "[8, 4], [4, 384]"); }, "scales for other blocks"));
}

TEST(Readers, TraceLensListsAnEnginesCallsTwice) {
  const Reading reading = read(input("tracelens.csv"));
  EXPECT_EQ(times_in(reading), "24 x m=8: 387.5 in 24; 2 x m=4: 9.25 in 2; ");
  EXPECT_EQ(to_string(reading.workload.entries().at(0).problem), kLinear + " has_bias=1 bias=bf16");
  EXPECT_EQ(reading.unsupported.at("grouped GEMMs ('aten::_grouped_mm') are not read from traces").calls, 7);
  EXPECT_EQ(reading.trace.value().us, 0);
}

TEST(Readers, ACsvsRowsWithoutAProblemAreLeftOutAloud) {
  const Reading reading =
      read("M;N;K;count;status;reason\n# a note\n#REF!;1280;512\n;;;1,500;left out;grouped\n");
  EXPECT_EQ(reading.left_out().remark(9),
            "This covers 9 of 1510 calls. Left out: 1500 (grouped), 1 (lines that cannot be read).\n");
}

TEST(Readers, PythonsNamesAreTaken) {
  EXPECT_EQ(listing(read("M,N,K,activation\n8,1280,512,SiLU\n")), "1 x " + kLinear + " activation=swish");
  EXPECT_EQ(parse_precision("fp8"), Precision::fp8_rowwise);
  EXPECT_EQ(parse_precision("torch.bfloat16"), Precision::bf16);
  EXPECT_EQ(parse_precision("torch.int8"), Precision::int8);
  EXPECT_EQ(parse_dtype("int8"), DType::i8);
  EXPECT_EQ(parse_dtype("float8_e4m3fnuz"), DType::e4m3_fnuz);
  EXPECT_TRUE(refuses([] { parse_activation("fp8"); }, "unknown activation 'fp8'"));
}

TEST(Readers, AFolderOfRanksIsSummedAndOtherFilesArePassedOver) {
  const test::Scratch folder;
  for (const auto& [name, text] :
       {std::pair{"0.log", kBench + '\n'}, {"1.log", kBench + '\n'}, {"2.log", ""}, {"notes", "hello\n"}})
    write_file(folder / name, text);
  const Reading reading = read_inputs(std::vector{folder.path().string()});
  EXPECT_EQ(listing(reading), "2 x " + kLinear);
  EXPECT_EQ(reading.notes.size(), 2);
}

TEST(Readers, InputPastTheLimitsIsRefused) {
  EXPECT_TRUE(refuses([] { read(std::string(5 << 20, 'x')); }, "longer than the limit"));
  EXPECT_TRUE(
      refuses([] { read("{\"hidden_size\": " + std::string(100'000, '[')); }, "nested more than 64 deep"));
  EXPECT_TRUE(refuses([] { read("\x1F\x8B..."); }, "gzip"));
  EXPECT_TRUE(refuses([] { read("M,N,K\n1,2,\"3\n4,5,6\n"); }, "log:2: a quote is opened"));
}

}  // namespace
}  // namespace gemmsmith::workload
