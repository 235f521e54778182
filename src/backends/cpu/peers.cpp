#include "backends/cpu/peers.hpp"

#include <dlfcn.h>
#include <omp.h>

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <string>
#include <utility>

#include "gemmsmith/error.hpp"

namespace gemmsmith::cpu {
namespace {

/// Stays open for good, since its threads may outlive us.
class Library {
 public:
  Library(std::initializer_list<const char*> files) : file_(*files.begin()) {
    for (const char* file : files) {
      if (handle_ == nullptr) handle_ = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    }
  }

  template <typename Function>
  Function* find(const char* symbol) const {
    if (handle_ == nullptr) throw Unsupported(file_ + " is not installed, or cannot be loaded");
    void* address = dlsym(handle_, symbol);
    if (address == nullptr) throw Unsupported(file_ + " lacks " + symbol);
    return reinterpret_cast<Function*>(address);
  }

 private:
  std::string file_;
  void* handle_ = nullptr;
};

/// One product of the batch.
using Routine = std::function<void(float alpha, const float* a, const float* b, float* d)>;

/// A problem in the terms of BLAS.
struct Shape {
  int m, n, k, lda, ldb, ldd;
  bool transposes_a, transposes_b;
};

Shape shape_of(const Problem& problem) {
  const bool plain = problem.a.type == DType::f32 && problem.b.type == DType::f32 &&
                     problem.d.type == DType::f32 && problem.b.order != Order::packed &&
                     problem.epilogue == Epilogue{};
  if (!plain) throw Unsupported("it takes only plain f32 products without an epilogue");
  if (problem.k == 0 ||
      std::max({problem.m, problem.n, problem.k, problem.a.ld, problem.b.ld, problem.d.ld}) > INT32_MAX)
    throw Unsupported("it takes only sizes and strides from 1 to 2^31 - 1");
  const auto narrow = [](std::int64_t size) { return static_cast<int>(size); };
  return {narrow(problem.m),
          narrow(problem.n),
          narrow(problem.k),
          narrow(problem.a.ld),
          narrow(problem.b.ld),
          narrow(problem.d.ld),
          problem.a.order == Order::col_major,
          problem.b.order == Order::col_major};
}

Routine openblas_routine(const std::string& kernel, const Shape& s, int threads) {
  constexpr int kRowMajor = 101;
  constexpr int kAsIs = 111;
  constexpr int kTransposed = 112;
  static const Library library{"libopenblas.so.0", "libopenblas.so"};
  library.find<void(int)>("openblas_set_num_threads")(threads);
  if (kernel == "sgemm") {
    auto* sgemm = library.find<void(int, int, int, int, int, int, float, const float*, int, const float*, int,
                                    float, float*, int)>("cblas_sgemm");
    return [=](float alpha, const float* a, const float* b, float* d) {
      sgemm(kRowMajor, s.transposes_a ? kTransposed : kAsIs, s.transposes_b ? kTransposed : kAsIs, s.m, s.n,
            s.k, alpha, a, s.lda, b, s.ldb, 0, d, s.ldd);
    };
  }
  if (kernel != "sgemv" || s.m != 1) throw Unsupported("it has sgemm, and sgemv where m is 1");
  auto* sgemv =
      library.find<void(int, int, int, int, float, const float*, int, const float*, int, float, float*, int)>(
          "cblas_sgemv");
  return [=](float alpha, const float* a, const float* b, float* d) {
    // Older versions scale D by beta = 0 rather than overwrite it, which would keep a NaN.
    std::fill_n(d, s.n, 0.0F);
    const auto [rows, columns] = s.transposes_b ? std::pair(s.n, s.k) : std::pair(s.k, s.n);
    sgemv(kRowMajor, s.transposes_b ? kAsIs : kTransposed, rows, columns, alpha, b, s.ldb, a,
          s.transposes_a ? s.lda : 1, 1, d, 1);
  };
}

Routine onednn_routine(const std::string& kernel, const Shape& s, int threads) {
  using Size = std::int64_t;
  static const Library library{"libdnnl.so.3", "libdnnl.so.2", "libdnnl.so"};
  if (kernel != "sgemm") throw Unsupported("it has only sgemm");
  auto* sgemm = library.find<int(char, char, Size, Size, Size, float, const float*, Size, const float*, Size,
                                 float, float*, Size)>("dnnl_sgemm");
  return [=](float alpha, const float* a, const float* b, float* d) {
    const int usual_threads = omp_get_max_threads();
    omp_set_num_threads(threads);
    const int status = sgemm(s.transposes_a ? 'T' : 'N', s.transposes_b ? 'T' : 'N', s.m, s.n, s.k, alpha, a,
                             s.lda, b, s.ldb, 0, d, s.ldd);
    omp_set_num_threads(usual_threads);
    if (status != 0) throw Error("dnnl_sgemm failed with status " + std::to_string(status));
  };
}

class PeerLauncher final : public Launcher {
 public:
  PeerLauncher(const Problem& problem, Routine routine) : problem_(problem), routine_(std::move(routine)) {}

  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace /*workspace*/,
              Stream /*stream*/) const override {
    for (std::int64_t batch = 0; batch < problem_.batch; ++batch) {
      routine_(static_cast<float>(scalars.alpha),
               static_cast<const float*>(operands.a) + batch * problem_.a.batch_stride,
               static_cast<const float*>(operands.b) + batch * problem_.b.batch_stride,
               static_cast<float*>(operands.d) + batch * problem_.d.batch_stride);
    }
  }

 private:
  Problem problem_;
  Routine routine_;
};

class PeerBackend final : public Backend {
 public:
  using RoutineMaker = Routine (*)(const std::string& kernel, const Shape& shape, int threads);

  PeerBackend(std::string_view name, RoutineMaker make_routine) : name_(name), make_routine_(make_routine) {}

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] bool is_vendor() const override { return true; }
  [[nodiscard]] Features features() const override {
    return Features(DType::f32, Scaling::none, Activation::none, Feature::batch);
  }
  [[nodiscard]] std::vector<Candidate> candidates(const Problem& /*problem*/,
                                                  const Device& /*device*/) const override {
    return {};
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution,
                                                     const Device& device) const override {
    if (!solution.knobs.empty()) throw Unsupported("it has no knobs");
    return std::make_unique<PeerLauncher>(
        problem, make_routine_(solution.kernel, shape_of(problem), device.compute_units));
  }

 private:
  std::string_view name_;
  RoutineMaker make_routine_;
};

}  // namespace

const Backend& openblas() {
  static const PeerBackend instance(kOpenBlas, openblas_routine);
  return instance;
}

const Backend& onednn() {
  static const PeerBackend instance(kOneDnn, onednn_routine);
  return instance;
}

std::vector<Solution> peer_solutions(std::int64_t m) {
  std::vector<Solution> solutions{{std::string(kOpenBlas), "sgemm"}, {std::string(kOneDnn), "sgemm"}};
  if (m == 1) solutions.push_back({std::string(kOpenBlas), "sgemv"});
  return solutions;
}

}  // namespace gemmsmith::cpu
