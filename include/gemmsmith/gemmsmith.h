/* The C ABI. Each type and function is its namesake of the C++ API, whose headers say what they mean. */
#ifndef GEMMSMITH_H
#define GEMMSMITH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "gemmsmith/export.hpp"

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Changes only when a compiled caller would break. New fields do not change it: they take the place of
 * `reserved` words, and their zero means off. So keep those words zero, as any initialiser does.
 */
#define GEMMSMITH_ABI_VERSION 2

/** A function that fails leaves its outputs as they were, and its message in `gemmsmith_last_error`. */
typedef enum gemmsmith_status {
  GEMMSMITH_OK = 0,
  GEMMSMITH_FAILED = 1,
  GEMMSMITH_BAD_INPUT = 2,
  GEMMSMITH_UNSUPPORTED = 3
} gemmsmith_status;

/* Enumerations travel in types of a fixed size, since compilers choose that of an enum. */
typedef uint8_t gemmsmith_dtype;
enum {
  GEMMSMITH_F64,
  GEMMSMITH_F32,
  GEMMSMITH_F16,
  GEMMSMITH_BF16,
  GEMMSMITH_E4M3,
  GEMMSMITH_E5M2,
  GEMMSMITH_E4M3_FNUZ,
  GEMMSMITH_E5M2_FNUZ,
  GEMMSMITH_I8,
  GEMMSMITH_I32,
  GEMMSMITH_E2M1,
  GEMMSMITH_E8M0,
  GEMMSMITH_U4
};

typedef uint8_t gemmsmith_order;
enum { GEMMSMITH_ROW_MAJOR, GEMMSMITH_COL_MAJOR, GEMMSMITH_PACKED };

typedef uint8_t gemmsmith_scaling;
enum {
  GEMMSMITH_SCALING_NONE,
  GEMMSMITH_SCALING_TENSOR,
  GEMMSMITH_SCALING_ROWWISE,
  GEMMSMITH_SCALING_BLOCK,
  GEMMSMITH_SCALING_MX,
  GEMMSMITH_SCALING_NV,
  GEMMSMITH_SCALING_GROUP32,
  GEMMSMITH_SCALING_GROUP64,
  GEMMSMITH_SCALING_GROUP128
};

typedef uint8_t gemmsmith_scale_type;
enum { GEMMSMITH_SCALES_STANDARD, GEMMSMITH_SCALES_F16, GEMMSMITH_SCALES_BF16 };

typedef uint8_t gemmsmith_activation;
enum {
  GEMMSMITH_NO_ACTIVATION,
  GEMMSMITH_RELU,
  GEMMSMITH_GELU,
  GEMMSMITH_SWISH,
  GEMMSMITH_CLAMP,
  GEMMSMITH_SIGMOID,
  GEMMSMITH_SWIGLU
};

typedef uint8_t gemmsmith_grouping;
enum {
  GEMMSMITH_GROUPING_NONE,
  GEMMSMITH_GROUPING_OFFSETS,
  GEMMSMITH_GROUPING_ROW_IDS,
  GEMMSMITH_GROUPING_COUNTS,
  GEMMSMITH_GROUPING_ROUTED
};

typedef uint8_t gemmsmith_expert_activation;
enum {
  GEMMSMITH_EXPERT_SWIGLU,
  GEMMSMITH_EXPERT_GEGLU,
  GEMMSMITH_EXPERT_GEGLU_ERF,
  GEMMSMITH_EXPERT_SWISH,
  GEMMSMITH_EXPERT_GELU,
  GEMMSMITH_EXPERT_GELU_ERF,
  GEMMSMITH_EXPERT_RELU,
  GEMMSMITH_EXPERT_RELU2
};

typedef uint8_t gemmsmith_input;
enum { GEMMSMITH_INPUT_A, GEMMSMITH_INPUT_B };

typedef uint8_t gemmsmith_source;
enum { GEMMSMITH_SOURCE_FORCED, GEMMSMITH_SOURCE_TABLE, GEMMSMITH_SOURCE_MODEL };

typedef uint8_t gemmsmith_switch;
enum { GEMMSMITH_DEFAULT, GEMMSMITH_OFF, GEMMSMITH_ON };

typedef struct gemmsmith_matrix {
  gemmsmith_dtype type;
  gemmsmith_order order;
  int64_t ld;
  int64_t batch_stride;
  int32_t alignment;
} gemmsmith_matrix;

typedef struct gemmsmith_scales {
  gemmsmith_scaling kind;
  gemmsmith_order order;
  int64_t ld;
  int64_t batch_stride;
} gemmsmith_scales;

typedef struct gemmsmith_encoding {
  gemmsmith_dtype type;
  gemmsmith_scaling scaling;
} gemmsmith_encoding;

typedef struct gemmsmith_prologue {
  bool normalizes;
  gemmsmith_dtype gain_type;
  gemmsmith_encoding quantize_to;
  bool static_scale;
} gemmsmith_prologue;

typedef struct gemmsmith_epilogue {
  bool reads_c;
  bool has_bias;
  gemmsmith_dtype bias_type;
  int64_t bias_batch_stride;
  gemmsmith_activation activation;
  bool scales_d;
  bool c_is_residual;
} gemmsmith_epilogue;

typedef struct gemmsmith_numerics {
  bool fast_accum;
  bool tf32;
  bool batch_invariant;
} gemmsmith_numerics;

/** Start from `gemmsmith_make_experts`. */
typedef struct gemmsmith_experts {
  int64_t top;
  int64_t mapped_ids;
  bool wide_ids;
  gemmsmith_dtype router_type;
  bool weight_on_input;
  gemmsmith_expert_activation activation;
  bool interleaved;
  bool has_down_bias;
  bool static_scale;
  gemmsmith_matrix down;
  gemmsmith_scales down_scales;
} gemmsmith_experts;

typedef struct gemmsmith_expert_sizes {
  int64_t experts, top, hidden, intermediate;
} gemmsmith_expert_sizes;

/** D[M,N] = act(alpha * A[M,K] * B[K,N] + beta * C + bias[N]). Start from `gemmsmith_make_problem`. */
typedef struct gemmsmith_problem {
  int64_t m, n, k, batch;
  gemmsmith_matrix a, b, c, d;
  gemmsmith_scales a_scales, b_scales;
  gemmsmith_epilogue epilogue;
  gemmsmith_numerics numerics;
  bool constant_weights;
  gemmsmith_prologue prologue;
  gemmsmith_experts experts; /**< It comes first, so that `grouping` lies in no older release's padding. */
  gemmsmith_grouping grouping;
  gemmsmith_scale_type weight_scale_type; /**< These two hold for `b_scales` and `experts.down_scales`. */
  bool has_zero_points;
  uint64_t reserved[22];
} gemmsmith_problem;

typedef struct gemmsmith_operands {
  const void* a;
  const void* b;
  void* d;
  const void* c;
  const void* bias;
  const void* a_scales;
  const void* b_scales;
  const float* a_global_scale;
  const float* b_global_scale;
  const float* d_scale;
  const void* gain;
  const float* static_scale;
  const void* groups;
  const void* router_weights;
  const int32_t* expert_map;
  const void* down;
  const void* down_scales;
  const void* down_bias;
  const float* hidden_scale;
  const uint8_t* b_zero_points;
  const uint8_t* down_zero_points;
  const float* down_global_scale;
  const void* reserved[10];
} gemmsmith_operands;

/**
 * In its place, NULL means alpha = 1, beta = 0, a clamp from 0 to infinity and norm_eps = 1e-6. A
 * `gate_slope` of 0 means 1, and a `gate_limit` of 0 means none.
 */
typedef struct gemmsmith_scalars {
  double alpha, beta;
  float clamp_min, clamp_max;
  float norm_eps, gain_offset;
  float gate_slope, gate_limit, up_offset;
  uint32_t reserved[5];
} gemmsmith_scalars;

/** It holds C++'s `RmsNorm`, and then its `Quantized`. The strides and `eps` have no defaults here. */
typedef struct gemmsmith_norm {
  int64_t rows, columns;
  gemmsmith_dtype type, gain_type;
  gemmsmith_encoding quantize_to;
  bool global_scale_is_given;
  float eps, gain_offset;
  const void* x;
  int64_t x_ld;
  const void* gain;
  const void* residual;
  int64_t residual_ld;
  void* sum;
  void* data;
  void* scales;
  float* global_scale;
  uint64_t reserved[19];
} gemmsmith_norm;

/* Devices live as long as the process. The others are the caller's to destroy, which is harmless for NULL. */
typedef struct gemmsmith_device gemmsmith_device;
typedef struct gemmsmith_buffer gemmsmith_buffer;
typedef struct gemmsmith_table gemmsmith_table;
typedef struct gemmsmith_plan gemmsmith_plan;

/** All zero, or NULL in its place, gives the defaults. */
typedef struct gemmsmith_plan_options {
  const char* solution;
  const gemmsmith_table* table; /**< Needed only while the plan is made. */
  gemmsmith_switch stream_k;
  gemmsmith_switch vendor;
  uint64_t reserved[5];
} gemmsmith_plan_options;

/** Its texts live as long as the plan. */
typedef struct gemmsmith_plan_info {
  size_t workspace_bytes;
  const char* solution;
  const char* passed_over;
  gemmsmith_source source;
  uint64_t reserved[4];
} gemmsmith_plan_info;

/** Those of the library that is running. */
GEMMSMITH_API const char* gemmsmith_version(void);
GEMMSMITH_API int gemmsmith_abi_version(void);
GEMMSMITH_API int gemmsmith_packed_layout_version(void);

/** Why this thread's latest failed call failed. The text lasts until the next one does. */
GEMMSMITH_API const char* gemmsmith_last_error(void);

/** `id` is such as "cpu" or "cuda:1"; NULL means "auto". */
GEMMSMITH_API gemmsmith_status gemmsmith_find_device(const char* id, const gemmsmith_device** device);
/** NULL for a device that is NULL. */
GEMMSMITH_API const char* gemmsmith_device_name(const gemmsmith_device* device);
GEMMSMITH_API gemmsmith_status gemmsmith_synchronize(const gemmsmith_device* device);

GEMMSMITH_API gemmsmith_status gemmsmith_buffer_create(const gemmsmith_device* device, size_t bytes,
                                                       gemmsmith_buffer** buffer);
GEMMSMITH_API void gemmsmith_buffer_destroy(gemmsmith_buffer* buffer);
/** NULL for a buffer that is NULL. */
GEMMSMITH_API void* gemmsmith_buffer_data(const gemmsmith_buffer* buffer);
GEMMSMITH_API gemmsmith_status gemmsmith_buffer_copy_from(gemmsmith_buffer* buffer, const void* source,
                                                          size_t bytes);
GEMMSMITH_API gemmsmith_status gemmsmith_buffer_copy_to(const gemmsmith_buffer* buffer, void* destination,
                                                        size_t bytes);

/** `precision` is a name such as "bf16" or "fp8_rowwise". Weights stored [N,K] are GEMMSMITH_COL_MAJOR. */
GEMMSMITH_API gemmsmith_status gemmsmith_make_problem(int64_t m, int64_t n, int64_t k, const char* precision,
                                                      gemmsmith_order weight_order,
                                                      gemmsmith_problem* problem);
GEMMSMITH_API gemmsmith_status gemmsmith_make_experts(int64_t tokens, const gemmsmith_expert_sizes* sizes,
                                                      const char* precision,
                                                      gemmsmith_expert_activation activation,
                                                      gemmsmith_problem* layer);
GEMMSMITH_API gemmsmith_status gemmsmith_up_product(const gemmsmith_problem* layer,
                                                    gemmsmith_problem* product);
GEMMSMITH_API gemmsmith_status gemmsmith_down_product(const gemmsmith_problem* layer,
                                                      gemmsmith_problem* product);
GEMMSMITH_API gemmsmith_status gemmsmith_set_dense_strides(gemmsmith_problem* problem);
GEMMSMITH_API gemmsmith_status gemmsmith_set_packed_weights(gemmsmith_problem* problem);
GEMMSMITH_API gemmsmith_status gemmsmith_set_quantizing_prologue(gemmsmith_problem* problem,
                                                                 gemmsmith_dtype type);
GEMMSMITH_API gemmsmith_status gemmsmith_validate(const gemmsmith_problem* problem);
GEMMSMITH_API gemmsmith_status gemmsmith_parse_problem(const char* text, gemmsmith_problem* problem);
/** The text lasts until this thread's next call of this function. */
GEMMSMITH_API gemmsmith_status gemmsmith_problem_text(const gemmsmith_problem* problem, const char** text);

/** `stream` is a cudaStream_t or a hipStream_t, and is ignored on the CPU. */
GEMMSMITH_API gemmsmith_status gemmsmith_matmul(const gemmsmith_problem* problem,
                                                const gemmsmith_operands* operands,
                                                const gemmsmith_scalars* scalars,
                                                const gemmsmith_device* device, void* stream);
GEMMSMITH_API gemmsmith_status gemmsmith_silu_and_mul(gemmsmith_dtype type, int64_t rows, int64_t columns,
                                                      const void* in, int64_t in_ld, void* out,
                                                      int64_t out_ld, const gemmsmith_device* device,
                                                      void* stream);

GEMMSMITH_API gemmsmith_status gemmsmith_table_load(const char* path, gemmsmith_table** table);
GEMMSMITH_API void gemmsmith_table_destroy(gemmsmith_table* table);

GEMMSMITH_API gemmsmith_status gemmsmith_plan_create(const gemmsmith_problem* problem,
                                                     const gemmsmith_device* device,
                                                     const gemmsmith_plan_options* options,
                                                     gemmsmith_plan** plan);
GEMMSMITH_API void gemmsmith_plan_destroy(gemmsmith_plan* plan);
GEMMSMITH_API gemmsmith_status gemmsmith_plan_describe(const gemmsmith_plan* plan, gemmsmith_plan_info* info);
/** `workspace` is aligned to 256 bytes and zeroed once, as a new buffer is. */
GEMMSMITH_API gemmsmith_status gemmsmith_plan_launch(const gemmsmith_plan* plan,
                                                     const gemmsmith_operands* operands,
                                                     const gemmsmith_scalars* scalars, void* workspace,
                                                     void* stream);

/** In these three, `problem` describes the plain weights. */
GEMMSMITH_API gemmsmith_status gemmsmith_packed_bytes(const gemmsmith_problem* problem,
                                                      const gemmsmith_device* device, size_t* bytes);
GEMMSMITH_API gemmsmith_status gemmsmith_pack(const gemmsmith_problem* problem, const void* plain,
                                              void* packed, const gemmsmith_device* device, void* stream);
GEMMSMITH_API gemmsmith_status gemmsmith_unpack(const gemmsmith_problem* problem, const void* packed,
                                                void* plain, const gemmsmith_device* device, void* stream);

/** `global_scale` is for NVFP4, and may be NULL. */
GEMMSMITH_API gemmsmith_status gemmsmith_quantize(const gemmsmith_problem* problem, gemmsmith_input input,
                                                  const void* values, const gemmsmith_matrix* layout,
                                                  void* data, void* scales, float* global_scale,
                                                  const gemmsmith_device* device, void* stream);

/** For the weights of a problem that `has_zero_points`. */
GEMMSMITH_API gemmsmith_status gemmsmith_quantize_with_zero_points(
    const gemmsmith_problem* problem, const void* values, const gemmsmith_matrix* layout, void* data,
    void* scales, uint8_t* zero_points, const gemmsmith_device* device, void* stream);

GEMMSMITH_API gemmsmith_status gemmsmith_rms_norm(const gemmsmith_norm* norm, const gemmsmith_device* device,
                                                  void* stream);

#ifdef __cplusplus
}
#endif

#endif
