#include "conformance/conformance.hpp"

#include "backends/hip/hardware.hpp"
#include "conformance/suites.hpp"
#include "hip/stand_in/names.hpp"

namespace gemmsmith::conformance {

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::Bool(),
                         [](const auto& gpu) { return gpu.param ? "Gpu" : "Cpu"; });

void Conformance::SetUp() {
  const Device& device = find_device(GetParam() ? "auto" : "cpu");
  if (GetParam() && device.kind == DeviceKind::cpu) GTEST_SKIP() << "no GPU";
  // Never destroyed, since a GPU's runtime may be gone by then.
  static auto& testbeds = *new std::map<bool, measure::Testbed>;
  testbed_ = &testbeds.try_emplace(GetParam(), device).first->second;
  if (testbed_->is_broken()) GTEST_SKIP() << "a kernel of an earlier test crashed; run this one on its own";
  runner_.emplace(*testbed_, GTEST_FLAG_GET(random_seed), on_gpu());
}

void Conformance::TearDown() {
  if (!runner_) return;
  for (const Failure& failure : runner_->failures())
    ADD_FAILURE() << failure.test << "\n  " << failure.step << ": " << failure.fault;
  EXPECT_FALSE(runner_->gave_up()) << "The rest of this test was left out.";
}

bool Conformance::on_gpu() const { return GetParam() && !hip::is_emulated(testbed_->device()); }

void Conformance::run_suite(std::string_view name) {
  const std::vector<Case> cases = find_suite(name).cases(on_gpu(), GTEST_FLAG_GET(random_seed));
  // Emulation is slow, so each target takes its own share. The stride has no factor in common with the lists.
  const Device& device = testbed_->device();
  const bool shares = hip::is_emulated(device) && std::getenv("GEMMSMITH_EMULATE_ALL") == nullptr;
  const std::size_t first = shares ? static_cast<std::size_t>(hip::target_of(device)) : 0;
  for (std::size_t i = first; i < cases.size(); i += shares ? 11 : 1) runner_->run(cases[i]);
}

}  // namespace gemmsmith::conformance
