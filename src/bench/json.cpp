#include <nlohmann/json.hpp>

#include "bench/efficiency.hpp"
#include "bench/summary.hpp"

namespace gemmsmith::bench {
namespace {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json json_of(const Measurement& measurement) {
  Json json{{"solution", measurement.solution.name()}};
  if (measurement.predicted_us > 0) json["predicted_us"] = measurement.predicted_us;
  if (measurement.stream_k) json["stream_k"] = true;
  if (measurement.timing.error.empty()) {
    json["us"] = measurement.timing.us;
    json["spread"] = measurement.timing.spread;
  } else {
    json["error"] = measurement.timing.error;
  }
  return json;
}

Json json_of(const BenchResult& result, bool swept) {
  const Measurement* tuned = result.find(Column::tuned);
  Json json{{"m", result.problem.m},
            {"n", result.problem.n},
            {"k", result.problem.k},
            {"solution", tuned != nullptr ? Json(tuned->solution.name()) : Json()},
            {"us", tuned != nullptr ? Json(tuned->timing.us) : Json()},
            {"verified", result.verified()},
            {"peers", Json::object()},
            {"problem", to_string(result.problem)},
            {"band", name_of(workload::band_of(result.problem.m))},
            {"limit_us", result.limit_us},
            {"repeat_difference", result.repeat_difference},
            {"host_us", or_null(result.host_us)},
            {"peer_host_us", or_null(result.peer_host_us)},
            {"columns", Json::object()},
            {"notes", result.notes},
            {"faults", result.faults}};
  for (const auto& [column, measurement] : result.columns) {
    json["columns"][std::string(name_of(column))] = json_of(measurement);
    if (column == Column::peer_best || column >= Column::openblas)
      json["peers"][measurement.solution.backend] = measurement.timing.us;
    if (column == Column::peer_default)
      json["peers"][measurement.solution.backend + "_default"] = measurement.timing.us;
  }
  if (result.problem.grouped()) json["routing"] = name_of(result.routing);
  if (swept || result.problem.grouped()) {
    for (const Measurement& each : result.own_candidates) json["candidates"].push_back(json_of(each));
    for (const Measurement& each : result.peer_candidates) json["peer_candidates"].push_back(json_of(each));
  }
  return json;
}

Json json_of(const io::Record& record) {
  Json json = Json::object();
  for (const auto& [name, cell] : record) {
    if (const auto* text = std::get_if<std::string>(&cell)) json[name] = *text;
    if (const auto* count = std::get_if<std::int64_t>(&cell)) json[name] = *count;
    if (const auto* number = std::get_if<double>(&cell)) json[name] = *number;
  }
  return json;
}

}  // namespace

std::string bench_json(const Device& device, std::span<const BenchResult> results, bool swept,
                       const workload::LeftOut& left_out) {
  Json json{{"format", kBenchFormat},
            {"version", 1},
            {"device", device.name},
            {"problems", Json::array()},
            {"bands", Json::array()}};
  for (const BenchResult& result : results) json["problems"].push_back(json_of(result, swept));
  for (const io::Record& record : summarize_bands(results)) json["bands"].push_back(json_of(record));
  for (const io::Record& record : summarize_slow(results)) json["slow"].push_back(json_of(record));
  for (const io::Record& record : summarize_picks(picks_of(results)))
    json["selection"].push_back(json_of(record));
  json["left_out"] = Json::array();
  for (const io::Record& record : left_out.sheet()) json["left_out"].push_back(json_of(record));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace gemmsmith::bench
