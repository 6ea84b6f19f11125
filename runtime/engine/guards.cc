#include "runtime/engine/guards.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>

#include <algorithm>
#include <atomic>

#include "support/fork.h"
#include "support/make_error.h"

namespace tenon {

void ExpectEnginesUsable() {
  static std::atomic<int> first_used = -1;
  int depth = -1;
  if (first_used.compare_exchange_strong(depth, ForkDepth()) || depth == ForkDepth()) return;
  throw Unavailable("the engine was started before this process was forked")
      .WithHint("Fork before the first predictor is made, or start the process with 'spawn'.");
}

void DetachFromInputs(std::span<Datum> results, std::span<const Datum> inputs) {
  const auto address = [](const Datum& datum) {
    return reinterpret_cast<uintptr_t>(datum.tensor().bytes());
  };
  for (Datum& result : results) {
    const auto holds_it = [&](const Datum& input) {
      return input.IsTensor() && address(result) - address(input) < input.tensor().byte_size();
    };
    if (result.IsTensor() && std::ranges::any_of(inputs, holds_it)) result = result.tensor().Copy();
  }
}

std::string Tidied(std::string message, const llvm::Regex& place) {
  while (place.match(message)) message = place.sub("", message);
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(message, words);
  return llvm::join(words, " ");
}

}  // namespace tenon
