#include "backends/cpu/cpu_backend.hpp"

#include "backends/cpu/packing.hpp"
#include "backends/cpu/parallel.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/stages/formula.hpp"

namespace gemmsmith::cpu {
namespace {

/// One element of D at a time.
class PlainLauncher final : public Launcher {
 public:
  PlainLauncher(const Problem& problem, int threads) : problem_(problem), threads_(threads) {}

  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  void launch(const Operands& operands, const Scalars& scalars, void*, Stream) const override {
    const Problem& p = problem_;
    if (p.a.type == DType::f64 || p.b.type == DType::f64 || p.d.type == DType::f64 ||
        p.d.type == DType::i32) {
      run<double>(operands, scalars);
    } else {
      run<float>(operands, scalars);
    }
  }

 private:
  static float scale(const void* data, const Scales& scales, std::int64_t batch, std::int64_t line,
                     std::int64_t k) {
    if (!varies_along_k(scales.kind)) return 1;
    return stages::make_block_scale_view(data, scales).at(batch, line, k / scale_block_k(scales.kind));
  }

  [[nodiscard]] double sum(const Operands& operands, std::int64_t batch, std::int64_t row,
                           std::int64_t column) const {
    const Problem& p = problem_;
    const stages::InputView a = stages::make_input_view(operands.a, p.a);
    const stages::InputView b = stages::make_input_view(operands.b, p.b);
    const std::int64_t origin = p.b.batch_stride == 0 ? 0 : batch * packed_elements(p);
    const std::int64_t line = p.b_scales.kind == Scaling::block ? column / 128 : column;
    double total = 0;
    for (std::int64_t k = 0; k < p.k; ++k) {
      const std::int64_t index =
          p.b.order == Order::packed ? origin + packed_index(p.k, k, column) : b.index(batch, k, column);
      total += a.at<double>(batch, row, k) * scale(operands.a_scales, p.a_scales, batch, row, k) *
               stages::load_element<double>(b.data, b.type, index) *
               scale(operands.b_scales, p.b_scales, batch, line, k);
    }
    return total;
  }

  template <typename Real>
  void run(const Operands& operands, const Scalars& scalars) const {
    const auto formula = stages::make_formula<Real>(problem_, operands, scalars);
    const std::int64_t columns = problem_.output_columns();
    parallel_for(problem_.batch * problem_.m, threads_, [&](std::int64_t item, int) {
      const std::int64_t batch = item / problem_.m;
      const std::int64_t row = item % problem_.m;
      for (std::int64_t column = 0; column < columns; ++column) {
        formula.store(batch, row, column, static_cast<Real>(sum(operands, batch, row, column)),
                      problem_.gated() ? static_cast<Real>(sum(operands, batch, row, column + columns)) : 0);
      }
    });
  }

  Problem problem_;
  int threads_;
};

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "cpu"; }

  [[nodiscard]] std::vector<Candidate> candidates(const Problem& p, const Device& device) const override {
    const double products = static_cast<double>(p.batch * p.m) * static_cast<double>(p.n * p.k);
    return {{{"cpu", "plain"}, 1 + products * 0.01 / device.compute_units}};
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution,
                                                     const Device& device) const override {
    if (solution.kernel != "plain" || !solution.knobs.empty())
      throw Unsupported("unknown CPU kernel or knob");
    return std::make_unique<PlainLauncher>(problem, device.compute_units);
  }
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace gemmsmith::cpu
