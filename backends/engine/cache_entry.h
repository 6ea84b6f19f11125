// One part's folder in the cache of compiled parts. It appears whole or not at all, and has a
// checksum, since an engine would run with damaged weights and not notice.
#pragma once

#include <functional>
#include <string>

namespace tenon {

using FolderUser = std::function<void(const std::string& folder)>;

// Calls `read` on the entry `key` of `cache`. If the entry is missing or damaged, or if `read`
// throws, it calls `write` on an empty folder, which then becomes the entry.
void UseCacheEntry(const std::string& cache, const std::string& key, const FolderUser& read,
                   const FolderUser& write);

// The processor's instruction sets, for which engines lay weights out. It belongs in every key.
std::string InstructionSets();

}  // namespace tenon
