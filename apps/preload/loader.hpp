// Finding the functions behind the wrappers. This library enters every process that the program starts, ahead
// of all others, so it brings nothing along: not even the C++ runtime, which might be older than the
// program's own.
#pragma once

#include <atomic>

#include "intercept/hooks.hpp"

namespace gemmsmith::preload {

/// A function of the vendor's. Its symbol version is its library's name.
class VendorSymbol {
 public:
  constexpr VendorSymbol(const char* name, const char* library) : name_(name), library_(library) {}

  /// Ends the process if there is none, as the dynamic linker would have.
  template <typename Function>
  Function* as() {
    if (address_.load() == nullptr) address_ = find();
    return reinterpret_cast<Function*>(address_.load());
  }

 private:
  [[nodiscard]] void* find() const;

  const char* name_;
  const char* library_;
  std::atomic<void*> address_ = nullptr;
};

/// Opens libgemmsmith on first need. Null, after a warning, if that fails.
const intercept::Hooks* hooks();
/// Null until `hooks` has opened it.
const intercept::Hooks* hooks_in_use();

/// Set while cuBLAS runs a call, for which it may call cuBLASLt in turn.
inline thread_local bool inside_vendor = false;

}  // namespace gemmsmith::preload
