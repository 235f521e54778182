#include "runtime/scratch.hpp"

#include "runtime/operand_check.hpp"

namespace gemmsmith {

void launch_on_scratch(Platform& platform, const Launcher& launcher, const Operands& operands,
                       const Scalars& scalars, void* scratch, Stream stream) {
  const std::size_t bytes = launcher.workspace_bytes();
  if (bytes == 0) return launcher.launch(operands, scalars, nullptr, stream);
  std::shared_ptr<std::byte> borrowed;
  if (scratch == nullptr) {
    borrowed = platform.borrow(stream, bytes);
    scratch = borrowed.get();
  }
  check_pointer("scratch", scratch, kWorkspaceAlignment);
  void* const counters = launcher.uses_counters() ? platform.counters_for(stream, scratch) : nullptr;
  launcher.launch(operands, scalars, {scratch, counters}, stream);
}

}  // namespace gemmsmith
