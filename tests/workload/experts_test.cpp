// The inputs that give groups of rows, or layers of experts.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <sstream>

#include "gemmsmith/pack.hpp"
#include "support.hpp"
#include "workload/reading.hpp"

namespace gemmsmith::workload {
namespace {

using testing::HasSubstr;

Reading read(const std::string& text, const ReadOptions& options = {}) {
  std::istringstream stream(text + '\n');
  return read_stream(stream, "input", options);
}

std::string only_problem(const std::string& text) {
  const Reading reading = read(text);
  if (!reading.unsupported.empty()) return reading.unsupported.begin()->first;
  if (reading.malformed.lines != 0)
    return reading.malformed.first.at(0).where + ": " + reading.malformed.first.at(0).cause;
  return to_string(reading.workload.entries().at(0).problem);
}

std::string grouped_line(std::initializer_list<std::pair<int, int>> outputs_and_tokens) {
  std::string line = "hipblaslt-bench --api_method cpp --grouped_gemm ";
  for (const auto& [m, n] : outputs_and_tokens)
    line += fmt::format(
        "-m {0} -n {1} -k 64 --lda 72 --ldb 64 --ldc {0} --ldd {0} --stride_a 0 --stride_d 0 ", m, n);
  return line +
         "--alpha 1 --beta 0 --transA T --transB N --batch_count 1 --a_type bf16_r --b_type bf16_r --c_type "
         "bf16_r --d_type bf16_r --compute_type f32_r";
}

TEST(ExpertReaders, HipblasltsGroupsBecomeOneMatrixWithOffsets) {
  const std::string expected =
      "m=12 n=96 k=64 batch=3 a=bf16 b=bf16 d=bf16 b_ld=72 b_batch_stride=6912 grouping=offsets";
  EXPECT_EQ(only_problem(grouped_line({{96, 5}, {96, 0}, {96, 7}})), expected);
  EXPECT_EQ(only_problem("- { function: matmul, M: 96, N: 5, K: 64, M: 96, N: 0, K: 64, M: 96, N: 7, K: 64, "
                         "lda: 72, transA: T, transB: N, a_type: bf16_r, b_type: bf16_r, c_type: bf16_r, "
                         "d_type: bf16_r, call_count: 2 }"),
            expected);
  EXPECT_EQ(only_problem(grouped_line({{96, 5}, {128, 7}})),
            "grouped GEMMs whose members differ in m are not supported");
  EXPECT_THAT(only_problem(grouped_line({{96, -5}, {96, 7}})), HasSubstr("input:1: n is '-5'"));
  EXPECT_THAT(only_problem(grouped_line({{96, 5}}).substr(0, 66) + grouped_line({{96, 7}})),
              HasSubstr("two calls are mixed"));
  EXPECT_EQ(read(grouped_line({{96, 5}, {96, 7}}), {.takes_only_blas = true}).left_out().calls(), 1);
}

std::string fmoe_problem(const std::string& cells) {
  return only_problem(
      "token,model_dim,inter_dim,expert,topk,act_type,dtype,q_dtype_a,q_dtype_w,q_type,use_g1u1,doweight_"
      "stage1\n3,256,192,16,4," +
      cells);
}

TEST(ExpertReaders, AitersRowsAreLayers) {
  constexpr ExpertSizes kSizes{16, 4, 256, 192};
  const std::string silu = "ActivationType.Silu,torch.bfloat16,";
  EXPECT_EQ(fmoe_problem(silu + "torch.float8_e4m3fn,torch.float8_e4m3fn,QuantType.per_1x128,1,0"),
            to_string(make_experts(3, kSizes, Precision::fp8_block)));
  EXPECT_EQ(fmoe_problem(silu + "torch.bfloat16,torch.float4_e2m1fn_x2,QuantType.per_1x32,True,False"),
            to_string(with_packed_weights(make_experts(3, kSizes, Precision::mxfp4_weight))));
  Problem ungated = make_experts(3, kSizes, Precision::f16, ExpertActivation::gelu_erf);
  ungated.experts.weight_on_input = true;
  EXPECT_EQ(fmoe_problem("ActivationType.Gelu,torch.float16,torch.float16,torch.float16,QuantType.No,0,1"),
            to_string(ungated));

  EXPECT_THAT(fmoe_problem(silu + "torch.float4_e2m1fn_x2,torch.float4_e2m1fn_x2,QuantType.per_1x32,1,0"),
              HasSubstr("the tokens are e2m1"));
  EXPECT_THAT(fmoe_problem(silu + "torch.float8_e4m3fnuz,torch.int4,QuantType.per_Token,1,0"),
              HasSubstr("4-bit integer"));
  EXPECT_EQ(fmoe_problem(silu + "torch.int8,torch.int8,,1,0"), "input:2: q_type is missing");
}

std::vector<std::string> layers_in(const std::string& keys, const ReadOptions& options) {
  const Reading reading = read(
      R"({"hidden_size": 256, "intermediate_size": 384, "num_hidden_layers": 3, "num_attention_heads": 4, "vocab_size": 1000, "num_local_experts": 8, )" +
          keys + "}",
      options);
  std::vector<std::string> layers;
  for (const auto& entry : reading.workload.entries()) {
    if (entry.problem.routed())
      layers.push_back(fmt::format("{} x {}", entry.count, to_string(entry.problem)));
  }
  return layers;
}

TEST(ExpertReaders, AConfigGivesOneRanksShareOfEachExpert) {
  const std::string mixtral = R"("model_type": "mixtral", "num_experts_per_tok": 2)";
  EXPECT_THAT(
      layers_in(
          mixtral + R"(, "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]})",
          {.deployment = {.tensor_parallel = 2}, .tokens = {5}}),
      testing::ElementsAre("3 x " + to_string(make_experts(5, {8, 2, 256, 192}, Precision::fp8_block))));
  EXPECT_TRUE(test::refuses([&] { layers_in(R"("model_type": "mixtral")", {}); },
                            "input: num_experts_per_tok is missing"));

  Problem gpt_oss = make_experts(5, {8, 4, 256, 384}, Precision::mxfp4_weight);
  gpt_oss.epilogue = {.has_bias = true, .bias_type = DType::bf16};
  gpt_oss.experts.interleaved = gpt_oss.experts.has_down_bias = true;
  EXPECT_THAT(
      layers_in(
          R"("model_type": "gpt_oss", "num_experts_per_tok": 4, "quantization_config": {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]})",
          {.tokens = {5}}),
      testing::ElementsAre("3 x " + to_string(with_packed_weights(with_dense_strides(gpt_oss)))));
}

}  // namespace
}  // namespace gemmsmith::workload
