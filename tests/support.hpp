// What tests of every layer share.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.hpp"
#include "gemmsmith/buffer.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::test {

/// Whether `call` throws a `Thrown` whose message holds `part`.
template <typename Thrown = InputError, typename Call>
testing::AssertionResult refuses(const Call& call, std::string_view part) {
  try {
    call();
  } catch (const Thrown& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "expected \"" << part << "\" in \"" << error.what() << '"';
  }
  return testing::AssertionFailure() << "nothing was thrown; expected \"" << part << '"';
}

/// A fresh folder that goes with the object.
class Scratch {
 public:
  Scratch() {
    std::string pattern = testing::TempDir() + "gemmsmith-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) throw Error("cannot make " + pattern);
    path_ = pattern;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path_); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path operator/(std::string_view name) const { return path_ / name; }
  [[nodiscard]] std::filesystem::path file(std::string_view name, std::string_view contents) const {
    write_file(path_ / name, contents);
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

/// Instantiated with `kDevices` and `device_label`, a suite runs as ".../Cpu" and ".../Gpu".
class OnDevice : public testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override {
    if (GetParam() != DeviceKind::cpu && devices().size() == 1) GTEST_SKIP() << "there is no GPU";
  }

  [[nodiscard]] static const Device& device() {
    return find_device(GetParam() == DeviceKind::cpu ? "cpu" : "auto");
  }

  template <typename Element>
  [[nodiscard]] static Buffer upload(const std::vector<Element>& elements) {
    Buffer buffer(device(), elements.size() * sizeof(Element));
    buffer.copy_from(elements.data(), buffer.size());
    return buffer;
  }

  template <typename Element>
  [[nodiscard]] static std::vector<Element> download(const Buffer& buffer) {
    std::vector<Element> elements(buffer.size() / sizeof(Element));
    buffer.copy_to(elements.data(), elements.size() * sizeof(Element));
    return elements;
  }
};

inline const auto kDevices = testing::Values(DeviceKind::cpu, DeviceKind::cuda);

inline std::string device_label(const testing::TestParamInfo<DeviceKind>& info) {
  return info.param == DeviceKind::cpu ? "Cpu" : "Gpu";
}

}  // namespace gemmsmith::test
