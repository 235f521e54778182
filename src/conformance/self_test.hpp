#pragma once

#include <functional>
#include <span>
#include <string>

#include "conformance/suites.hpp"
#include "formats/sheet.hpp"

namespace gemmsmith::conformance {

/// What a user can send us about a device.
struct Report {
  bool passed = true;
  formats::Record summary;
  formats::Sheet suites;
  formats::Sheet kernels;
  formats::Sheet failures;
};

/// `about` starts the summary. `announce` gets each suite's name before it runs.
Report self_test(const Device& device, std::span<const Suite> chosen, const formats::Record& about,
                 const std::function<void(std::string_view)>& announce);

std::string to_text(const Report& report);
std::string to_json(const Report& report);

}  // namespace gemmsmith::conformance
