// gemmsmith._core: the C++ API with names for enumerations and integers for pointers. What a tensor is, and
// how its shape becomes a Problem, is decided in Python.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <cstring>
#include <gemmsmith/gemmsmith.hpp>

namespace gemmsmith {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Address = std::uintptr_t;
using Size = std::int64_t;
using Name = std::string_view;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void* at(Address address) { return reinterpret_cast<void*>(address); }
float* float_at(Address address) { return static_cast<float*>(at(address)); }

void bind_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input_error(module, "InputError",
                                              nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<Unsupported> unsupported(module, "Unsupported", error);
}

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def_prop_ro("id", &id_of)
      .def_ro("name", &Device::name)
      .def_ro("arch", &Device::arch)
      .def_ro("compute_units", &Device::compute_units)
      .def_ro("chiplets", &Device::chiplets)
      .def_ro("memory_bytes", &Device::memory_bytes)
      .def("__repr__", [](const Device& device) { return "<" + id_of(device) + ": " + device.name + ">"; });
  module.def("devices", &devices, nb::rv_policy::copy, WithoutGil());
  module.def("find_device", &find_device, "id"_a = "auto", nb::rv_policy::copy, WithoutGil());
  module.def("cpu_device", &cpu_device, nb::rv_policy::copy);
  module.def("cpu_threads", [] { return cpu_device().compute_units; });
  module.def("synchronize", &synchronize, WithoutGil());
}

void bind_tables(nb::module_& module) {
  nb::class_<TableRow>(module, "TableRow")
      .def_rw("device", &TableRow::device)
      .def_rw("key", &TableRow::key)
      .def_rw("m", &TableRow::m)
      .def_rw("m_min", &TableRow::m_min)
      .def_rw("m_max", &TableRow::m_max)
      .def_rw("solution", &TableRow::solution)
      .def_rw("us", &TableRow::us)
      .def_rw("baseline_us", &TableRow::baseline_us)
      .def("__repr__", [](const TableRow& row) {
        return "<m=" + std::to_string(row.m) + " " + row.key + ": " + row.solution + ">";
      });
  nb::class_<Table>(module, "Table")
      .def(nb::init<>())
      .def(nb::init<const Table&>())
      .def_static("load", &Table::load, "path"_a, WithoutGil())
      .def("save", &Table::save, "path"_a)
      .def("add", &Table::add, "row"_a)
      .def("rows", &Table::rows)
      .def("__len__", &Table::size);
  nb::class_<TableCounts>(module, "TableCounts")
      .def_ro("hits", &TableCounts::hits)
      .def_ro("misses", &TableCounts::misses)
      .def_ro("passed_over", &TableCounts::passed_over);
  module.def("table_counts", &table_counts);
}

void construct_matrix(Matrix* matrix, Name type, Name order, Size ld, Size batch_stride, int alignment) {
  new (matrix) Matrix{parse_dtype(type), parse_order(order), ld, batch_stride, alignment};
}

void construct_scale_shape(ScaleShape* shape, Name type, Size rows, Size columns, Size row_stride,
                           Size column_stride) {
  new (shape) ScaleShape{parse_dtype(type), rows, columns, row_stride, column_stride};
}

void construct_scales(Scales* scales, Name kind, Name order, Size ld, Size batch_stride, Name type,
                      bool has_zero_points) {
  const DType stored = parse_dtype(type);
  const ScaleType narrow = stored == DType::f16 ? ScaleType::f16 : ScaleType::bf16;
  new (scales) Scales{parse_scaling(kind),
                      parse_order(order),
                      ld,
                      batch_stride,
                      is_16bit(stored) ? narrow : ScaleType::standard,
                      has_zero_points};
}

/// A static scale stands in for those of the rows.
Encoding tokens_of(Name scheme, bool static_scale) {
  Encoding tokens = scheme_of(parse_precision(scheme)).tokens;
  if (static_scale && tokens.scaling == Scaling::rowwise) tokens.scaling = Scaling::tensor;
  return tokens;
}

void construct_problem(Problem* result, Size m, Size n, Size k, const Matrix& a, const Matrix& b,
                       const Matrix& d, Size batch, const std::optional<Matrix>& c,
                       const std::optional<ScaleShape>& a_scales, const std::optional<ScaleShape>& b_scales,
                       std::optional<Name> bias_type, Name activation, bool fast_accum, bool tf32,
                       bool batch_invariant, bool constant_weights, bool c_is_residual,
                       std::optional<Name> gain_type, std::optional<Name> quantize_x, bool static_scale,
                       bool has_zero_points) {
  Problem problem =
      with_scales({.m = m,
                   .n = n,
                   .k = k,
                   .batch = batch,
                   .a = a,
                   .b = b,
                   .c = c.value_or(d),
                   .d = d,
                   .b_scales = {.has_zero_points = has_zero_points},
                   .epilogue = {.reads_c = c.has_value(),
                                .has_bias = bias_type.has_value(),
                                .bias_type = parse_dtype(bias_type.value_or("f32")),
                                .activation = parse_activation(activation),
                                .c_is_residual = c_is_residual},
                   .numerics = {.fast_accum = fast_accum, .tf32 = tf32, .batch_invariant = batch_invariant},
                   .constant_weights = constant_weights,
                   .prologue = {.normalizes = gain_type.has_value(),
                                .gain_type = parse_dtype(gain_type.value_or("f32")),
                                .quantize_to = quantize_x ? tokens_of(*quantize_x, static_scale) : Encoding{},
                                .static_scale = static_scale}},
                  a_scales, b_scales);
  // One token's scale has the shape of a tensor's. Tables list it with the other values of M.
  if (m == 1 && problem.a_scales.kind == Scaling::tensor && problem.b_scales.kind == Scaling::rowwise) {
    problem.a_scales.kind = Scaling::rowwise;
  }
  new (result) Problem(problem);
}

void bind_problems(nb::module_& module) {
  nb::class_<Matrix>(module, "Matrix")
      .def("__init__", &construct_matrix, "type"_a, "order"_a, "ld"_a, "batch_stride"_a = 0,
           "alignment"_a = 16);
  nb::class_<ScaleShape>(module, "ScaleShape").def("__init__", &construct_scale_shape);
  nb::class_<Problem>(module, "Problem")
      .def("__init__", &construct_problem, "m"_a, "n"_a, "k"_a, "a"_a, "b"_a, "d"_a, "batch"_a = 1,
           "c"_a = nb::none(), "a_scales"_a = nb::none(), "b_scales"_a = nb::none(),
           "bias_type"_a = nb::none(), "activation"_a = "none", "fast_accum"_a = false, "tf32"_a = false,
           "batch_invariant"_a = false, "constant_weights"_a = false, "c_is_residual"_a = false,
           "gain_type"_a = nb::none(), "quantize_x"_a = nb::none(), "static_scale"_a = false,
           "has_zero_points"_a = false);
  module.def(
      "make_problem",
      [](Size m, Size n, Size k, Name precision, bool static_scale, const std::optional<Scales>& b_scales) {
        Problem problem = make_problem(m, n, k, parse_precision(precision));
        if (static_scale) problem.a_scales.kind = problem.b_scales.kind = tokens_of(precision, true).scaling;
        if (b_scales) problem.b_scales = *b_scales;
        return problem;
      },
      "m"_a, "n"_a, "k"_a, "precision"_a, "static_scale"_a = false, "b_scales"_a = nb::none());
}

void construct_experts(Experts* experts, Size top, Size mapped_ids, bool wide_ids, Name router_type,
                       bool weight_on_input, Name activation, bool interleaved, const Matrix& down,
                       const Scales& down_scales, bool has_down_bias, bool static_scale) {
  new (experts) Experts{.top = top,
                        .mapped_ids = mapped_ids,
                        .wide_ids = wide_ids,
                        .router_type = parse_dtype(router_type),
                        .weight_on_input = weight_on_input,
                        .activation = parse_expert_activation(activation),
                        .interleaved = interleaved,
                        .down = down,
                        .down_scales = down_scales,
                        .has_down_bias = has_down_bias,
                        .static_scale = static_scale};
}

Problem grouped_problem(Name grouping, Size m, Size n, Size k, Size batch, const Matrix& a, const Matrix& b,
                        const Matrix& d, const Scales& a_scales, const Scales& b_scales, bool has_bias,
                        Name bias_type, Size bias_batch_stride, Name activation, bool fast_accum, bool tf32,
                        bool batch_invariant, bool constant_weights, std::optional<Name> quantize_x,
                        bool static_scale, const std::optional<Experts>& experts) {
  return {.m = m,
          .n = n,
          .k = k,
          .batch = batch,
          .a = a,
          .b = b,
          .c = d,
          .d = d,
          .a_scales = a_scales,
          .b_scales = b_scales,
          .epilogue = {.has_bias = has_bias,
                       .bias_type = parse_dtype(bias_type),
                       .bias_batch_stride = bias_batch_stride,
                       .activation = parse_activation(activation)},
          .numerics = {.fast_accum = fast_accum, .tf32 = tf32, .batch_invariant = batch_invariant},
          .constant_weights = constant_weights,
          .prologue = {.quantize_to = quantize_x ? tokens_of(*quantize_x, static_scale) : Encoding{},
                       .static_scale = static_scale},
          .grouping = parse_grouping(grouping),
          .experts = experts.value_or(Experts{})};
}

void bind_groups(nb::module_& module) {
  nb::class_<Scales>(module, "Scales")
      .def("__init__", &construct_scales, "kind"_a = "none", "order"_a = "row_major", "ld"_a = 0,
           "batch_stride"_a = 0, "type"_a = "f32", "has_zero_points"_a = false);
  nb::class_<Experts>(module, "Experts")
      .def("__init__", &construct_experts, "top"_a, "mapped_ids"_a, "wide_ids"_a, "router_type"_a,
           "weight_on_input"_a, "activation"_a, "interleaved"_a, "down"_a, "down_scales"_a, "has_down_bias"_a,
           "static_scale"_a);
  module.def("expert_activation_is_gated", [](Name activation) {
    return Experts{.activation = parse_expert_activation(activation)}.gated();
  });
  module.def("grouped_problem", &grouped_problem, "grouping"_a, "m"_a, "n"_a, "k"_a, "batch"_a, "a"_a, "b"_a,
             "d"_a, "a_scales"_a, "b_scales"_a, "has_bias"_a, "bias_type"_a, "bias_batch_stride"_a,
             "activation"_a, "fast_accum"_a, "tf32"_a, "batch_invariant"_a, "constant_weights"_a,
             "quantize_x"_a.none(), "static_scale"_a, "experts"_a.none());
}

void bind_schemes(nb::module_& module) {
  const auto describe = [](const Encoding& encoding, int ScaleFormat::* block_rows) {
    const ScaleFormat& format = format_of(encoding.scaling);
    nb::dict fields;
    fields["scaling"] = format.name;
    fields["code_type"] = name_of(encoding.type);
    fields["scale_type"] = encoding.scaling == Scaling::none ? nb::none() : nb::cast(name_of(format.type));
    fields["block_rows"] = format.*block_rows;
    fields["block_k"] = format.block_k;
    fields["has_global_scale"] = format.has_global_scale;
    return fields;
  };
  nb::dict schemes;
  for (const Scheme& scheme : kSchemes) {
    schemes[nb::cast(scheme.name)] = nb::make_tuple(describe(scheme.tokens, &ScaleFormat::block_tokens),
                                                    describe(scheme.weights, &ScaleFormat::block_channels));
  }
  module.attr("SCHEMES") = schemes;
}

void construct_plan(Plan* plan, const Problem& problem, const Device& device, const Table* table,
                    std::optional<bool> stream_k) {
  const nb::gil_scoped_release unlocked;
  new (plan) Plan(problem, device, {.table = table, .stream_k = stream_k});
}

void construct_scalars(Scalars* scalars, float norm_eps, float gain_offset, float gate_slope,
                       float gate_limit, float up_offset) {
  new (scalars) Scalars{.norm_eps = norm_eps,
                        .gain_offset = gain_offset,
                        .gate_slope = gate_slope,
                        .gate_limit = gate_limit,
                        .up_offset = up_offset};
}

/// A Plan that takes its operands' addresses as a list, in an order that is named once.
class Launch {
 public:
  /// An operand, the one in whose tensor it lies, and the bytes between them.
  using Tail = std::tuple<Name, Name, Address>;

  Launch(Plan plan, const std::vector<Name>& operands, const Scalars& scalars, const std::vector<Tail>& tails)
      : plan_(std::move(plan)), scalars_(scalars) {
    for (const Name name : operands) offsets_.push_back(offset_of_operand(name));
    for (const auto& [name, host, distance] : tails)
      tails_.push_back({offset_of_operand(name), offset_of_operand(host), distance});
  }

  /// It reads the list in place, since making a vector of it takes a third of a microsecond.
  void run(const nb::list& addresses, double alpha, double beta, Address scratch, Address stream) const {
    if (addresses.size() != offsets_.size())
      throw nb::index_error("there must be an address for each operand");
    Operands operands;
    auto* const members = reinterpret_cast<std::byte*>(&operands);
    for (std::size_t i = 0; i < offsets_.size(); ++i) {
      const auto address = nb::cast<Address>(addresses[i]);
      std::memcpy(members + offsets_[i], &address, sizeof address);
    }
    for (const auto& [offset, host, distance] : tails_) {
      Address address = 0;
      std::memcpy(&address, members + host, sizeof address);
      address += distance;
      std::memcpy(members + offset, &address, sizeof address);
    }
    Scalars scalars = scalars_;
    scalars.alpha = alpha;
    scalars.beta = beta;
    const nb::gil_scoped_release without_gil;
    plan_.launch_on_scratch(operands, scalars, at(scratch), at(stream));
  }

 private:
  Plan plan_;
  Scalars scalars_;
  std::vector<std::size_t> offsets_;
  std::vector<std::array<std::size_t, 3>> tails_;
};

void bind_kernels(nb::module_& module) {
  nb::class_<Plan>(module, "Plan")
      .def("__init__", &construct_plan, "problem"_a, "device"_a, "table"_a.none(), "stream_k"_a.none())
      .def_prop_ro("workspace_bytes", &Plan::workspace_bytes)
      .def_prop_ro("solution", [](const Plan& plan) { return plan.solution().name(); });
  constexpr Scalars kUsual;
  nb::class_<Scalars>(module, "Scalars")
      .def("__init__", &construct_scalars, "norm_eps"_a = kUsual.norm_eps,
           "gain_offset"_a = kUsual.gain_offset, "gate_slope"_a = kUsual.gate_slope,
           "gate_limit"_a = kUsual.gate_limit, "up_offset"_a = kUsual.up_offset);
  nb::class_<Launch>(module, "Launch")
      .def(nb::init<Plan, const std::vector<Name>&, const Scalars&, const std::vector<Launch::Tail>&>())
      .def("run", &Launch::run);
  module.attr("PACKED_LAYOUT_VERSION") = kPackedLayoutVersion;
  module.def("packed_bytes", &packed_bytes);
  module.def(
      "pack",
      [](const Problem& problem, Address plain, Address packed, const Device& device, Address stream) {
        pack(problem, at(plain), at(packed), device, at(stream));
      },
      WithoutGil());
  module.def(
      "unpack",
      [](const Problem& problem, Address packed, Address plain, const Device& device, Address stream) {
        unpack(problem, at(packed), at(plain), device, at(stream));
      },
      WithoutGil());
  module.def(
      "quantize",
      [](const Problem& problem, bool weights, Address values, const Matrix& layout, Address data,
         Address scales, Address zero_points, Address global_scale, bool global_scale_is_given,
         const Device& device, Address stream) {
        quantize(problem, weights ? Input::b : Input::a, at(values), layout,
                 {at(data), at(scales), float_at(global_scale), global_scale_is_given,
                  static_cast<std::uint8_t*>(at(zero_points))},
                 device, at(stream));
      },
      WithoutGil());
  module.def(
      "silu_and_mul",
      [](Name type, Size rows, Size columns, Address in, Size in_ld, Address out, Size out_ld,
         const Device& device, Address stream) {
        silu_and_mul(parse_dtype(type), rows, columns, at(in), in_ld, at(out), out_ld, device, at(stream));
      },
      WithoutGil());
}

void construct_norm(RmsNorm* norm, Size rows, Size columns, Name type, Size x_ld, Size residual_ld,
                    Name gain_type, float eps, float gain_offset, std::optional<Name> quantize,
                    bool static_scale) {
  new (norm) RmsNorm{.rows = rows,
                     .columns = columns,
                     .type = parse_dtype(type),
                     .x_ld = x_ld,
                     .gain_type = parse_dtype(gain_type),
                     .eps = eps,
                     .gain_offset = gain_offset,
                     .residual_ld = residual_ld,
                     .quantize_to = quantize ? tokens_of(*quantize, static_scale) : Encoding{}};
}

void run_norm(RmsNorm norm, Address x, Address gain, Address residual, Address sum, Address data,
              Address scales, Address global_scale, bool is_given, const Device& device, Address stream) {
  norm.x = at(x);
  norm.gain = at(gain);
  norm.residual = at(residual);
  norm.sum = at(sum);
  rms_norm(norm, {at(data), at(scales), float_at(global_scale), is_given}, device, at(stream));
}

void bind_norm(nb::module_& module) {
  nb::class_<RmsNorm>(module, "RmsNorm")
      .def("__init__", &construct_norm, "rows"_a, "columns"_a, "type"_a, "x_ld"_a, "residual_ld"_a,
           "gain_type"_a, "eps"_a, "gain_offset"_a, "quantize"_a.none(), "static_scale"_a)
      .def("run", &run_norm, WithoutGil());
}

using Imported = nb::ndarray<nb::ro>;

/// The tensor of a DLPack capsule, whose memory stays valid while this lives.
struct View {
  Imported array;
};

nb::tuple describe(const View& view) {
  const Imported& array = view.array;
  nb::list shape;
  nb::list strides;
  for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.append(array.shape(axis));
    strides.append(array.stride(axis));
  }
  const nb::dlpack::dtype type = array.dtype();
  return nb::make_tuple(reinterpret_cast<Address>(array.data()), nb::tuple(shape), nb::tuple(strides),
                        nb::make_tuple(type.code, type.bits, type.lanes));
}

nb::ndarray<nb::array_api> allocate(const Device& device, std::size_t bytes,
                                    const std::vector<std::size_t>& shape, std::array<std::uint8_t, 3> type,
                                    std::array<int, 2> place) {
  auto buffer = std::make_unique<Buffer>(device, bytes);
  const nb::capsule owner(buffer.get(), [](void* owned) noexcept { delete static_cast<Buffer*>(owned); });
  void* const data = buffer.release()->data();
  return {data, shape.size(), shape.data(), owner, nullptr, {type[0], type[1], type[2]}, place[0], place[1]};
}

void bind_dlpack(nb::module_& module) {
  nb::class_<View>(module, "View").def(nb::init<Imported>()).def("describe", &describe);
  module.def("is_writable", [](nb::handle capsule) { return nb::isinstance<nb::ndarray<>>(capsule); });
  module.def("allocate", &allocate);
}

}  // namespace
}  // namespace gemmsmith

NB_MODULE(_core, module) {
  // Cached plans live until the interpreter ends.
  nanobind::set_leak_warnings(false);
  module.attr("VERSION") = GEMMSMITH_VERSION_TEXT;
  gemmsmith::bind_errors(module);
  gemmsmith::bind_devices(module);
  gemmsmith::bind_tables(module);
  gemmsmith::bind_problems(module);
  gemmsmith::bind_groups(module);
  gemmsmith::bind_schemes(module);
  gemmsmith::bind_kernels(module);
  gemmsmith::bind_norm(module);
  gemmsmith::bind_dlpack(module);
}
