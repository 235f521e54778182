/* A linear layer with bias and ReLU through the C ABI: in one call, then as a plan on packed weights. */
#include <gemmsmith/gemmsmith.h>
#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 8, OUTPUTS = 96, INPUTS = 64 };

static float x[TOKENS][INPUTS], weight[OUTPUTS][INPUTS], bias[OUTPUTS], y[TOKENS][OUTPUTS];
static const gemmsmith_device* device;

static void check(gemmsmith_status status) {
  if (status == GEMMSMITH_OK) return;
  fprintf(stderr, "%s\n", gemmsmith_last_error());
  exit(1);
}

/* Zeroed, unless `contents` is given. */
static gemmsmith_buffer* on_device(const void* contents, size_t bytes) {
  gemmsmith_buffer* buffer;
  check(gemmsmith_buffer_create(device, bytes, &buffer));
  if (contents != NULL) check(gemmsmith_buffer_copy_from(buffer, contents, bytes));
  return buffer;
}

/* The inputs are small whole numbers, so the results are exact. */
static int count_wrong(const gemmsmith_buffer* result) {
  int wrong = 0;
  check(gemmsmith_buffer_copy_to(result, y, sizeof y));
  for (int token = 0; token < TOKENS; ++token) {
    for (int output = 0; output < OUTPUTS; ++output) {
      float sum = bias[output];
      for (int i = 0; i < INPUTS; ++i) sum += x[token][i] * weight[output][i];
      wrong += y[token][output] != (sum > 0 ? sum : 0);
    }
  }
  return wrong;
}

int main(void) {
  for (int i = 0; i < INPUTS; ++i) {
    for (int token = 0; token < TOKENS; ++token) x[token][i] = (float)(rand() % 7 - 3);
    for (int output = 0; output < OUTPUTS; ++output) weight[output][i] = (float)(rand() % 7 - 3);
  }
  for (int output = 0; output < OUTPUTS; ++output) bias[output] = (float)(output % 5);

  check(gemmsmith_find_device("auto", &device));
  gemmsmith_buffer* a = on_device(x, sizeof x);
  gemmsmith_buffer* b = on_device(weight, sizeof weight);
  gemmsmith_buffer* biases = on_device(bias, sizeof bias);
  gemmsmith_buffer* first = on_device(NULL, sizeof y);

  gemmsmith_problem problem;
  check(gemmsmith_make_problem(TOKENS, OUTPUTS, INPUTS, "f32", GEMMSMITH_COL_MAJOR, &problem));
  problem.epilogue.has_bias = true;
  problem.epilogue.activation = GEMMSMITH_RELU;
  gemmsmith_operands operands = {.a = gemmsmith_buffer_data(a),
                                 .b = gemmsmith_buffer_data(b),
                                 .d = gemmsmith_buffer_data(first),
                                 .bias = gemmsmith_buffer_data(biases)};
  check(gemmsmith_matmul(&problem, &operands, NULL, device, NULL));

  size_t packed_bytes;
  check(gemmsmith_packed_bytes(&problem, device, &packed_bytes));
  gemmsmith_buffer* packed = on_device(NULL, packed_bytes);
  check(gemmsmith_pack(&problem, operands.b, gemmsmith_buffer_data(packed), device, NULL));
  check(gemmsmith_set_packed_weights(&problem));

  gemmsmith_plan* plan;
  gemmsmith_plan_info info;
  check(gemmsmith_plan_create(&problem, device, NULL, &plan));
  check(gemmsmith_plan_describe(plan, &info));
  gemmsmith_buffer* workspace = on_device(NULL, info.workspace_bytes);
  gemmsmith_buffer* second = on_device(NULL, sizeof y);
  operands.b = gemmsmith_buffer_data(packed);
  operands.d = gemmsmith_buffer_data(second);
  check(gemmsmith_plan_launch(plan, &operands, NULL, gemmsmith_buffer_data(workspace), NULL));

  const int wrong = count_wrong(first) + count_wrong(second);
  printf("%s, %s: %d results are wrong\n", gemmsmith_device_name(device), info.solution, wrong);

  gemmsmith_plan_destroy(plan);
  gemmsmith_buffer* buffers[] = {a, b, biases, first, packed, workspace, second};
  for (size_t i = 0; i < sizeof buffers / sizeof *buffers; ++i) gemmsmith_buffer_destroy(buffers[i]);
  return wrong == 0 ? 0 : 1;
}
