#include "tune/shard.hpp"

#include <algorithm>
#include <map>

#include "core/refuse.hpp"
#include "core/text.hpp"
#include "tune/agenda.hpp"

namespace gemmsmith::tune {
namespace {

std::optional<std::int64_t> number_in(const Environment& environment, const char* name) {
  const char* const text = environment(name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  const std::optional<std::int64_t> number = to_integer<std::int32_t>(text);
  if (!number || *number < 0) refuse("{} is {}, but must be a whole number, 0 or more", name, excerpt(text));
  return number;
}

Shard step_shard(const Environment& environment) {
  std::optional<std::int64_t> tasks = number_in(environment, "SLURM_STEP_NUM_TASKS");
  // A batch script is told how many tasks its job may run, and yet it runs alone.
  const char* const kind = environment("ENVIRONMENT");
  if (!tasks && (kind == nullptr || std::string_view(kind) != "BATCH"))
    tasks = number_in(environment, "SLURM_NTASKS");
  const std::optional<std::int64_t> task = number_in(environment, "SLURM_PROCID");
  // The shell of `salloc` runs in a step with a reserved number.
  const char* const step = environment("SLURM_STEP_ID");
  const bool is_shell = step != nullptr && to_integer<std::int32_t>(step).value_or(-1) < 0;
  if (!tasks || !task || is_shell) return {};
  if (*task >= *tasks) refuse("SLURM_PROCID is {}, but the step has {} tasks", *task, *tasks);
  return {*task, *tasks};
}

Shard array_shard(const Environment& environment) {
  const std::optional<std::int64_t> id = number_in(environment, "SLURM_ARRAY_TASK_ID");
  const std::optional<std::int64_t> count = number_in(environment, "SLURM_ARRAY_TASK_COUNT");
  if (!id || !count) return {};
  const std::int64_t first = number_in(environment, "SLURM_ARRAY_TASK_MIN").value_or(0);
  const std::int64_t step =
      std::max<std::int64_t>(1, number_in(environment, "SLURM_ARRAY_TASK_STEP").value_or(1));
  const std::int64_t last = first + (*count - 1) * step;
  if (number_in(environment, "SLURM_ARRAY_TASK_MAX").value_or(last) != last || *id < first || *id > last)
    refuse("the job array's task ids are not evenly spaced; give each task --shard I/N");
  return {(*id - first) / step, *count};
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  std::string_view rest = text;
  const std::int64_t index = to_integer<std::int64_t>(take_until(rest, '/')).value_or(-1);
  const std::int64_t count = to_integer<std::int64_t>(rest).value_or(0);
  if (index < 0 || index >= count || count > kMost)
    refuse("the shard is {}, but must be I/N, with I from 0 to N - 1 and N up to {}", excerpt(text), kMost);
  return {index, count};
}

Shard slurm_shard(const Environment& environment) {
  const Shard array = array_shard(environment);
  const Shard step = step_shard(environment);
  return Shard::parse(fmt::format("{}/{}", array.index * step.count + step.index, array.count * step.count));
}

Device slurm_device(const Environment& environment) {
  const char* const task = environment("SLURM_LOCALID");
  const std::size_t gpus = devices().size() - 1;
  return task == nullptr || gpus == 0 ? find_device()
                                      : devices()[to_integer<std::size_t>(task).value_or(0) % gpus];
}

std::vector<workload::Job> jobs_of(const Shard& shard, const std::vector<workload::Job>& jobs,
                                   DeviceKind kind) {
  if (shard.count == 1) return jobs;
  std::map<Problem, double> families;
  for (const workload::Job& job : jobs)
    families[workload::swizzled_twin(job.problem)] += usual_seconds(job.problem, kind);
  std::multimap<double, Problem, std::greater<>> longest_first;
  for (const auto& [family, seconds] : families) longest_first.emplace(seconds, family);

  std::set<std::pair<double, std::int64_t>> loads;
  for (std::int64_t index = 0; index < shard.count; ++index) loads.emplace(0, index);
  std::set<Problem> ours;
  for (const auto& [seconds, family] : longest_first) {
    const auto [load, index] = loads.extract(loads.begin()).value();
    loads.emplace(load + seconds, index);
    if (index == shard.index) ours.insert(family);
  }
  std::vector<workload::Job> selected = jobs;
  std::erase_if(selected, [&](const workload::Job& job) {
    return !ours.contains(workload::swizzled_twin(job.problem));
  });
  return selected;
}

std::string shard_label(const Shard& shard, const std::vector<workload::Job>& jobs) {
  std::set<Problem> sorted;
  for (const workload::Job& job : jobs) sorted.insert(job.problem);
  std::string text;
  for (const Problem& problem : sorted) text += to_string(problem) + '\n';
  return fmt::format("{}:{}/{}", digest_of(text), shard.index, shard.count);
}

std::vector<std::string> missing_shards(const std::set<std::string>& labels) {
  std::map<std::pair<std::string_view, std::int64_t>, std::set<std::int64_t>> runs;
  for (std::string_view label : labels) {
    const std::string_view workload = take_until(label, ':');
    const Shard shard = Shard::parse(label);
    runs[{workload, shard.count}].insert(shard.index);
  }
  std::vector<std::string> sentences;
  for (const auto& [run, present] : runs) {
    const auto& [workload, count] = run;
    std::string list;
    for (std::int64_t index = 0; index < count; ++index) {
      if (!present.contains(index)) list += fmt::format("{}{}/{}", list.empty() ? "" : ", ", index, count);
    }
    if (!list.empty())
      sentences.push_back(fmt::format("missing shards of workload {}: {}", excerpt(workload), list));
  }
  return sentences;
}

std::string digest_of(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return fmt::format("{:016x}", hash);
}

}  // namespace gemmsmith::tune
