#pragma once

#include <stdexcept>

#include "gemmsmith/export.hpp"

namespace gemmsmith {

/// Something failed: a device, a library, the file system.
class GEMMSMITH_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument or a file breaks a rule. The message names it, its value and the rule.
class GEMMSMITH_API InputError : public Error {
 public:
  using Error::Error;
};

/// A solution cannot run this problem on this device. The message says why.
class GEMMSMITH_API Unsupported : public Error {
 public:
  using Error::Error;
};

}  // namespace gemmsmith
