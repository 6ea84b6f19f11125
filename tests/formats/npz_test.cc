#include "formats/npz/npz.h"

#include "support/files.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

TEST_CASE("no arrays make the archive that numpy.savez writes for none") {
  const TempDir folder;
  WriteNpz(folder / "none.npz", {});
  CHECK(ReadTextFile(folder / "none.npz") ==
        std::string("PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 22));
  CHECK(ReadNpz(folder / "none.npz").empty());
}

}  // namespace
}  // namespace tenon::testing
