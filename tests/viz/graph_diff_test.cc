#include "viz/graph_diff.h"

#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

TEST_CASE("a diff opens with a summary, and numbers the lines on both sides") {
  CHECK(GraphDiff("a\n", "a\n").empty());
  CHECK(GraphDiff("1\n2\n3\n4\n y = Abs(x)\n6\n7\n8\n9\n10\n11\n12\n",
                  "1\n2\n3\n4\n t = Neg(x)\n y = Neg(t)\n6\n7\n8\n9\n10\n11\n") ==
        "2 lines removed and 2 added. Operators: -1 Abs, +2 Neg.\n"
        "        ...\n"
        " 3  3   3\n"
        " 4  4   4\n"
        " 5    -  y = Abs(x)\n"
        "    5 +  t = Neg(x)\n"
        "    6 +  y = Neg(t)\n"
        " 6  7   6\n"
        " 7  8   7\n"
        "        ...\n"
        "10 11   10\n"
        "11 12   11\n"
        "12    - 12\n");
  CHECK(GraphDiff(" const w = 1\n", " const w = 2\n")
            .starts_with("1 line removed and 1 added. Only constants differ.\n"));
  CHECK(GraphDiff(" a: int64[1] = [max(N, 1)], b: int64[1] = [3] = Split(s)\n", "")
            .starts_with("1 line removed and 0 added. Operators: -1 Split.\n"));
}

}  // namespace
}  // namespace tenon::testing
