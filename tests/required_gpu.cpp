// With GEMMSMITH_REQUIRE_GPU set, a GPU test that skips fails, so that a broken driver cannot look like a
// pass.
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

namespace gemmsmith::test {
namespace {

class SkipRefuser final : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    const std::string name = std::string(test.test_suite_name()) + '.' + test.name();
    if (test.result()->Skipped() && name.find("Gpu") != std::string::npos && !name.starts_with("Emulated"))
      ADD_FAILURE() << "GEMMSMITH_REQUIRE_GPU is set, but the test skipped";
  }
};

[[maybe_unused]] const bool kListens = [] {
  if (std::getenv("GEMMSMITH_REQUIRE_GPU") == nullptr) return false;
  testing::UnitTest::GetInstance()->listeners().Append(new SkipRefuser);
  return true;
}();

}  // namespace
}  // namespace gemmsmith::test
