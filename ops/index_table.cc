#include "ops/index_table.h"

#include "support/make_error.h"

namespace tenon {

Ints IndexTable(int64_t count, const std::function<int64_t(int64_t)>& at) {
  constexpr int64_t kMaxEntries = int64_t{1} << 20;
  if (count < 0 || count > kMaxEntries) {
    throw Unimplemented("cannot be decomposed with a table of {} entries; the limit is {}", count,
                        kMaxEntries);
  }
  Ints table(count);
  for (int64_t i = 0; i < count; ++i) table[i] = at(i);
  return table;
}

}  // namespace tenon
