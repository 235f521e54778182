// The functions of the C ABI.
#include <string>

#include "core/refuse.hpp"
#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/gemmsmith.hpp"
#include "runtime/c_structures.hpp"

using namespace gemmsmith;

struct gemmsmith_buffer {
  Buffer buffer;
};

struct gemmsmith_table {
  Table table;
};

struct gemmsmith_plan {
  Plan plan;
  std::string solution = plan.solution().name();
};

namespace {

thread_local std::string last_error;

gemmsmith_status fail(gemmsmith_status status, const std::exception& error) {
  last_error = error.what();
  return status;
}

gemmsmith_status attempt(const auto& action) noexcept {
  try {
    action();
    return GEMMSMITH_OK;
  } catch (const InputError& error) {
    return fail(GEMMSMITH_BAD_INPUT, error);
  } catch (const Unsupported& error) {
    return fail(GEMMSMITH_UNSUPPORTED, error);
  } catch (const std::exception& error) {
    return fail(GEMMSMITH_FAILED, error);
  }
}

template <typename Target>
Target* required(Target* pointer, const char* name) {
  if (pointer == nullptr) refuse("{} is NULL", name);
  return pointer;
}

Problem to_cpp(const gemmsmith_problem* problem) { return from_c(*required(problem, "problem")); }

Operands to_cpp(const gemmsmith_operands* operands) { return from_c(*required(operands, "operands")); }

Scalars to_cpp(const gemmsmith_scalars* scalars) { return scalars != nullptr ? from_c(*scalars) : Scalars{}; }

const Device& to_cpp(const gemmsmith_device* device) {
  return *reinterpret_cast<const Device*>(required(device, "device"));
}

std::optional<bool> to_cpp(gemmsmith_switch setting, const char* name) {
  if (setting > GEMMSMITH_ON) refuse("{} is {}, but must be GEMMSMITH_DEFAULT, _OFF or _ON", name, setting);
  return setting == GEMMSMITH_DEFAULT ? std::nullopt : std::optional(setting == GEMMSMITH_ON);
}

PlanOptions to_cpp(const gemmsmith_plan_options* options) {
  if (options == nullptr) return {};
  return {.solution =
              options->solution != nullptr ? std::optional(Solution::parse(options->solution)) : std::nullopt,
          .table = options->table != nullptr ? &options->table->table : nullptr,
          .stream_k = to_cpp(options->stream_k, "options.stream_k"),
          .vendor = to_cpp(options->vendor, "options.vendor")};
}

void store(const Problem& value, gemmsmith_problem* problem) { *required(problem, "problem") = to_c(value); }

}  // namespace

const char* gemmsmith_version() { return GEMMSMITH_VERSION_TEXT; }
int gemmsmith_abi_version() { return GEMMSMITH_ABI_VERSION; }
int gemmsmith_packed_layout_version() { return kPackedLayoutVersion; }
const char* gemmsmith_last_error() { return last_error.c_str(); }

gemmsmith_status gemmsmith_find_device(const char* id, const gemmsmith_device** device) {
  return attempt([&] {
    *required(device, "device") =
        reinterpret_cast<const gemmsmith_device*>(&find_device(id != nullptr ? id : "auto"));
  });
}

const char* gemmsmith_device_name(const gemmsmith_device* device) {
  return device != nullptr ? to_cpp(device).name.c_str() : nullptr;
}

gemmsmith_status gemmsmith_synchronize(const gemmsmith_device* device) {
  return attempt([&] { synchronize(to_cpp(device)); });
}

gemmsmith_status gemmsmith_buffer_create(const gemmsmith_device* device, size_t bytes,
                                         gemmsmith_buffer** buffer) {
  return attempt([&] {
    required(buffer, "buffer");
    *buffer = new gemmsmith_buffer{{to_cpp(device), bytes}};
  });
}

void gemmsmith_buffer_destroy(gemmsmith_buffer* buffer) { delete buffer; }

void* gemmsmith_buffer_data(const gemmsmith_buffer* buffer) {
  return buffer != nullptr ? buffer->buffer.data() : nullptr;
}

gemmsmith_status gemmsmith_buffer_copy_from(gemmsmith_buffer* buffer, const void* source, size_t bytes) {
  return attempt([&] {
    required(buffer, "buffer")->buffer.copy_from(bytes != 0 ? required(source, "source") : source, bytes);
  });
}

gemmsmith_status gemmsmith_buffer_copy_to(const gemmsmith_buffer* buffer, void* destination, size_t bytes) {
  return attempt([&] {
    required(buffer, "buffer")
        ->buffer.copy_to(bytes != 0 ? required(destination, "destination") : destination, bytes);
  });
}

gemmsmith_status gemmsmith_make_problem(int64_t m, int64_t n, int64_t k, const char* precision,
                                        gemmsmith_order weight_order, gemmsmith_problem* problem) {
  return attempt([&] {
    store(make_problem(m, n, k, parse_precision(required(precision, "precision")), Order{weight_order}),
          problem);
  });
}

gemmsmith_status gemmsmith_make_experts(int64_t tokens, const gemmsmith_expert_sizes* sizes,
                                        const char* precision, gemmsmith_expert_activation activation,
                                        gemmsmith_problem* layer) {
  return attempt([&] {
    const auto [experts, top, hidden, intermediate] = *required(sizes, "sizes");
    store(make_experts(tokens, {experts, top, hidden, intermediate},
                       parse_precision(required(precision, "precision")), ExpertActivation{activation}),
          layer);
  });
}

gemmsmith_status gemmsmith_up_product(const gemmsmith_problem* layer, gemmsmith_problem* product) {
  return attempt([&] { store(up_product(to_cpp(layer)), product); });
}

gemmsmith_status gemmsmith_down_product(const gemmsmith_problem* layer, gemmsmith_problem* product) {
  return attempt([&] { store(down_product(to_cpp(layer)), product); });
}

gemmsmith_status gemmsmith_set_dense_strides(gemmsmith_problem* problem) {
  return attempt([&] { store(with_dense_strides(to_cpp(problem)), problem); });
}

gemmsmith_status gemmsmith_set_packed_weights(gemmsmith_problem* problem) {
  return attempt([&] { store(with_packed_weights(to_cpp(problem)), problem); });
}

gemmsmith_status gemmsmith_set_quantizing_prologue(gemmsmith_problem* problem, gemmsmith_dtype type) {
  return attempt([&] { store(with_quantizing_prologue(to_cpp(problem), DType{type}), problem); });
}

gemmsmith_status gemmsmith_validate(const gemmsmith_problem* problem) {
  return attempt([&] { validate(to_cpp(problem)); });
}

gemmsmith_status gemmsmith_parse_problem(const char* text, gemmsmith_problem* problem) {
  return attempt([&] { store(parse_problem(required(text, "text")), problem); });
}

gemmsmith_status gemmsmith_problem_text(const gemmsmith_problem* problem, const char** text) {
  thread_local std::string latest;
  return attempt([&] {
    required(text, "text");
    latest = to_string(to_cpp(problem));
    *text = latest.c_str();
  });
}

gemmsmith_status gemmsmith_matmul(const gemmsmith_problem* problem, const gemmsmith_operands* operands,
                                  const gemmsmith_scalars* scalars, const gemmsmith_device* device,
                                  void* stream) {
  return attempt([&] { matmul(to_cpp(problem), to_cpp(operands), to_cpp(scalars), to_cpp(device), stream); });
}

gemmsmith_status gemmsmith_silu_and_mul(gemmsmith_dtype type, int64_t rows, int64_t columns, const void* in,
                                        int64_t in_ld, void* out, int64_t out_ld,
                                        const gemmsmith_device* device, void* stream) {
  return attempt(
      [&] { silu_and_mul(DType{type}, rows, columns, in, in_ld, out, out_ld, to_cpp(device), stream); });
}

gemmsmith_status gemmsmith_rms_norm(const gemmsmith_norm* norm, const gemmsmith_device* device,
                                    void* stream) {
  return attempt([&] {
    const RmsNorm ours = from_c(*required(norm, "norm"));
    rms_norm(ours, {norm->data, norm->scales, norm->global_scale, norm->global_scale_is_given},
             to_cpp(device), stream);
  });
}

gemmsmith_status gemmsmith_table_load(const char* path, gemmsmith_table** table) {
  return attempt([&] {
    required(table, "table");
    *table = new gemmsmith_table{Table::load(required(path, "path"))};
  });
}

void gemmsmith_table_destroy(gemmsmith_table* table) { delete table; }

gemmsmith_status gemmsmith_plan_create(const gemmsmith_problem* problem, const gemmsmith_device* device,
                                       const gemmsmith_plan_options* options, gemmsmith_plan** plan) {
  return attempt([&] {
    required(plan, "plan");
    *plan = new gemmsmith_plan{{to_cpp(problem), to_cpp(device), to_cpp(options)}};
  });
}

void gemmsmith_plan_destroy(gemmsmith_plan* plan) { delete plan; }

gemmsmith_status gemmsmith_plan_describe(const gemmsmith_plan* plan, gemmsmith_plan_info* info) {
  return attempt([&] {
    const Plan& made = required(plan, "plan")->plan;
    *required(info, "info") = {made.workspace_bytes(), plan->solution.c_str(), made.passed_over().c_str(),
                               static_cast<gemmsmith_source>(made.source())};
  });
}

gemmsmith_status gemmsmith_plan_launch(const gemmsmith_plan* plan, const gemmsmith_operands* operands,
                                       const gemmsmith_scalars* scalars, void* workspace, void* stream) {
  return attempt(
      [&] { required(plan, "plan")->plan.launch(to_cpp(operands), to_cpp(scalars), workspace, stream); });
}

gemmsmith_status gemmsmith_packed_bytes(const gemmsmith_problem* problem, const gemmsmith_device* device,
                                        size_t* bytes) {
  return attempt([&] { *required(bytes, "bytes") = packed_bytes(to_cpp(problem), to_cpp(device)); });
}

gemmsmith_status gemmsmith_pack(const gemmsmith_problem* problem, const void* plain, void* packed,
                                const gemmsmith_device* device, void* stream) {
  return attempt([&] { pack(to_cpp(problem), plain, packed, to_cpp(device), stream); });
}

gemmsmith_status gemmsmith_unpack(const gemmsmith_problem* problem, const void* packed, void* plain,
                                  const gemmsmith_device* device, void* stream) {
  return attempt([&] { unpack(to_cpp(problem), packed, plain, to_cpp(device), stream); });
}

gemmsmith_status gemmsmith_quantize(const gemmsmith_problem* problem, gemmsmith_input input,
                                    const void* values, const gemmsmith_matrix* layout, void* data,
                                    void* scales, float* global_scale, const gemmsmith_device* device,
                                    void* stream) {
  return attempt([&] {
    if (input > GEMMSMITH_INPUT_B) refuse("input is {}, but must be GEMMSMITH_INPUT_A or _B", input);
    quantize(to_cpp(problem), Input{input}, values, from_c(*required(layout, "layout")),
             {data, scales, global_scale}, to_cpp(device), stream);
  });
}

gemmsmith_status gemmsmith_quantize_with_zero_points(const gemmsmith_problem* problem, const void* values,
                                                     const gemmsmith_matrix* layout, void* data, void* scales,
                                                     uint8_t* zero_points, const gemmsmith_device* device,
                                                     void* stream) {
  return attempt([&] {
    quantize(to_cpp(problem), Input::b, values, from_c(*required(layout, "layout")),
             {.data = data, .scales = scales, .zero_points = zero_points}, to_cpp(device), stream);
  });
}
