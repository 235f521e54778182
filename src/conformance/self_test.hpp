#pragma once

#include <functional>
#include <string>
#include <vector>

#include "conformance/suites.hpp"
#include "io/sheet.hpp"

namespace gemmsmith::conformance {

/// What a user can send us about a device.
struct Report {
  bool passed = true;
  io::Record summary;
  io::Sheet suites;
  io::Sheet kernels;
  io::Sheet failures;
};

struct SelfTest {
  std::vector<Suite> suites;
  std::int64_t sweep_checks = 0;
  std::uint64_t seed = 0;
};

using Say = std::function<void(const std::string&)>;

/// `about` starts the summary. `say` gets lines of progress.
Report self_test(const Device& device, const SelfTest& chosen, const io::Record& about, const Say& say);

std::string to_text(const Report& report);
std::string to_json(const Report& report);

}  // namespace gemmsmith::conformance
