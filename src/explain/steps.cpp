#include "explain/steps.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "explain/explanation.hpp"
#include "gemmsmith/error.hpp"
#include "workload/band.hpp"
#include "workload/models/calls.hpp"

namespace gemmsmith::explain {
namespace {

using workload::LayerKind;

constexpr std::array kQuantizations{Precision::fp8_rowwise,  Precision::fp8_block,    Precision::int8,
                                    Precision::fp8_weight,   Precision::int8_weight,  Precision::int4_weight,
                                    Precision::mxfp4_weight, Precision::nvfp4_weight, Precision::w4a8};

struct Time {
  std::int64_t calls = 0;
  double predicted_us = 0;
  double limit_us = 0;

  void add(const Time& other) {
    calls += other.calls;
    predicted_us += other.predicted_us;
    limit_us += other.limit_us;
  }
};

bool is_prefill(std::int64_t tokens) { return workload::band_of(tokens) == workload::Band::prefill; }

/// Throws Error if a product cannot run.
std::map<LayerKind, Time> times_of(const workload::Model& model, const workload::Deployment& deployment,
                                   std::int64_t tokens, const model::Profile& profile) {
  std::map<std::pair<LayerKind, Problem>, std::int64_t> counts;
  for (workload::LayerCall call : calls_of(model, deployment, tokens)) {
    // Only a prompt's last token needs logits.
    if (call.kind == LayerKind::head && is_prefill(tokens)) call.problem.m = 1;
    if (!is_tower(call.kind)) counts[{call.kind, call.problem}] += call.count;
  }
  std::map<LayerKind, Time> times;
  for (const auto& [call, count] : counts) {
    const auto& [kind, problem] = call;
    validate(problem);
    const std::vector<Candidate> ranked = predict(problem, profile);
    if (ranked.empty() || ranked.front().predicted_us <= 0)
      throw Unsupported(fmt::format("there is no prediction for {}", to_string(problem)));
    const auto calls = static_cast<double>(count);
    // A fit can err below the limit, which would promise a gain that no kernel can give.
    const double least_us = limit_us(problem, profile);
    times[kind].add({count, calls * std::max(ranked.front().predicted_us, least_us), calls * least_us});
  }
  return times;
}

}  // namespace

Steps::Steps(const workload::Model& model, workload::Deployment deployment,
             std::span<const std::int64_t> tokens, const model::Profile& profile) {
  if (deployment.caller == workload::Caller::any) deployment.caller = workload::Caller::vllm;
  title_ = fmt::format("Predicted times of the model's products on one {}, with --for {}",
                       profile.device.name, name_of(deployment.caller));
  const Precision plain = workload::Deployment{deployment.caller}.plain_precision(model);
  std::vector<std::pair<std::string, std::optional<workload::Storage>>> types{
      {"as given", deployment.storage}, {std::string(name_of(plain)), workload::Storage{plain}}};
  for (const Precision each : kQuantizations) types.emplace_back(name_of(each), workload::Storage{each});

  std::set<std::string> remarks;
  for (const std::int64_t m : tokens) {
    double given_us = 0;
    for (const auto& type : types) {
      const bool is_given = &type == &types.front();
      deployment.storage = type.second;
      std::map<LayerKind, Time> times;
      try {
        times = times_of(model, deployment, m, profile);
      } catch (const Error& error) {
        remarks.insert(fmt::format("Left out, {}: {}.\n", type.first, error.what()));
        continue;
      }
      Time total;
      for (const auto& [kind, time] : times) total.add(time);
      if (is_given) given_us = total.predicted_us;
      const auto add_row = [&](std::string_view kind, const Time& time, io::Cell speedup) {
        all_.push_back({{"step", std::string(is_prefill(m) ? "prefill" : "decode")},
                        {"tokens", m},
                        {"dtype", type.first},
                        {"layers", std::string(kind)},
                        {"calls", time.calls},
                        {"predicted_us", time.predicted_us},
                        {"limit_us", time.limit_us},
                        {"of_limit", io::ratio_cell(time.limit_us, time.predicted_us)},
                        {"share", io::ratio_cell(time.predicted_us, total.predicted_us)},
                        {"predicted_speedup", std::move(speedup)}});
        if (is_given) kinds_.push_back(all_.back());
      };
      for (const auto& [kind, time] : times) add_row(name_of(kind), time, {});
      add_row("all", total, io::ratio_cell(given_us, total.predicted_us));
      totals_.push_back(all_.back());
    }
  }
  for (const std::string& remark : remarks) remarks_ += remark;
  if (std::ranges::any_of(model.layers, workload::is_tower, &workload::Layer::kind))
    remarks_ += "The vision and audio towers are in no step.\n";
}

io::Sheet Steps::sheet() const { return all_; }

std::string Steps::text() const {
  if (title_.empty()) return "";
  return fmt::format(
      "\n{}\n\n{}\n{}\nNothing was measured. Attention itself, sampling and communication are not "
      "included.\n{}",
      title_,
      io::to_text(kinds_,
                  {"step", "tokens", "layers", "calls", "predicted_us", "limit_us", "of_limit", "share"}),
      io::to_text(totals_,
                  {"step", "tokens", "dtype", "predicted_us", "limit_us", "of_limit", "predicted_speedup"}),
      remarks_);
}

}  // namespace gemmsmith::explain
