#include "loader.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>

namespace gemmsmith::preload {
namespace {

std::atomic<const intercept::Hooks*> opened_hooks = nullptr;

void open_hooks() {
  void* const library = ::dlopen(GEMMSMITH_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  void* const entry = library != nullptr ? ::dlsym(library, "gemmsmith_private_hooks_2") : nullptr;
  if (entry != nullptr) {
    opened_hooks = reinterpret_cast<decltype(&gemmsmith_private_hooks_2)>(entry)();
  } else {
    std::fprintf(stderr, "gemmsmith: %s; every call goes to the vendor\n", ::dlerror());
  }
}

bool is_ours(const void* address) {
  Dl_info theirs{};
  Dl_info ours{};
  return ::dladdr(address, &theirs) != 0 && ::dladdr(&opened_hooks, &ours) != 0 &&
         theirs.dli_fbase == ours.dli_fbase;
}

/// The library that has the function is left open, so that the address stays good.
void* find_in(const char* file, const char* name, const char* version) {
  void* const library = ::dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* const address = ::dlvsym(library, name, version);
  if (address != nullptr && !is_ours(address)) return address;
  ::dlclose(library);
  return nullptr;
}

struct LoadedObject {
  int objects_before;
  std::array<char, PATH_MAX> path;
};

/// Opening it from here could deadlock with another thread's `dlopen`, so only the path is taken.
int copy_path(dl_phdr_info* info, std::size_t /*bytes*/, void* data) {
  LoadedObject& wanted = *static_cast<LoadedObject*>(data);
  if (wanted.objects_before-- > 0) return 0;
  std::snprintf(wanted.path.data(), wanted.path.size(), "%s", info->dlpi_name);
  return 1;
}

}  // namespace

void* VendorSymbol::find() const {
  void* address = ::dlvsym(RTLD_NEXT, name_, library_);
  // Python loads libraries locally, where RTLD_NEXT does not look.
  void* const local = find_in(library_, name_, library_);
  if (address == nullptr) address = local;
  // A wheel may carry a copy under another name.
  for (int index = 1; address == nullptr; ++index) {
    LoadedObject object{index, {}};
    if (::dl_iterate_phdr(copy_path, &object) == 0) {
      std::fprintf(stderr, "gemmsmith: the program calls %s, but has not loaded %s\n", name_, library_);
      ::_exit(127);
    }
    address = find_in(object.path.data(), name_, library_);
  }
  ::dlerror();
  return address;
}

const intercept::Hooks* hooks() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  ::pthread_once(&once, open_hooks);
  return opened_hooks;
}

const intercept::Hooks* hooks_in_use() { return opened_hooks; }

}  // namespace gemmsmith::preload
