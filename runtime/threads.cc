#include "runtime/threads.h"

#include <llvm/Support/Threading.h>

#include <algorithm>

#include "support/errors.h"

namespace tenon {

int ThreadCount(int wanted) {
  // oneDNN's OpenMP ends the process if it cannot start a thread.
  constexpr int kMaxThreads = 1024;
  if (wanted < 0 || wanted > kMaxThreads) {
    throw InvalidArgument("cannot run on {} threads", wanted)
        .WithHint(Format("Give 1 to {}, or 0 for one per core.", kMaxThreads));
  }
  if (wanted > 0) return wanted;
  return static_cast<int>(std::min(llvm::heavyweight_hardware_concurrency().compute_thread_count(),
                                   llvm::hardware_concurrency().compute_thread_count()));
}

}  // namespace tenon
