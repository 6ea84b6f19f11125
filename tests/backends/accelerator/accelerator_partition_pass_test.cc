#include <algorithm>

#include "api/optimize.h"
#include "api/partition.h"
#include "backends/accelerator/placement.h"
#include "pass_manager/pass_manager.h"
#include "support/files.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"
#include "tests/harness/jobs.h"

namespace tenon::testing {
namespace {

constexpr std::string_view kMixed = R"(
  <ir_version: 8, opset_import: ["": 17]>
  g (float[2,2] x) => (float[2,2] y) {
    a = MatMul(x, x)
    b = Asin(a)
    c = Relu(b)
    d = Asin(c)
    y = MatMul(d, x)
  })";

struct Placed {
  // 'D' for the device and 'h' for the host, by node.
  std::string sides;
  Report report;
};

Placed Place(const Options& options = {}, const std::vector<std::string>& pins = {},
             const char* target = "tensorturbo") {
  JobSettings settings;
  settings.host_nodes = pins;
  PassManager manager(Builtins()->passes(), JobFor(target, settings).environment);
  manager.CollectRemarks(true);
  const std::unique_ptr<Model> model = Parse(kMixed);
  Placed placed{
      "", manager.Run(std::vector<PassEntry>{{"accelerator_partition_pass", options}}, *model)};
  for (const Node& node : model->graph().nodes())
    placed.sides += IsOnHost(node) ? 'h' : node.placement() == target ? 'D' : '-';
  return placed;
}

TEST_CASE("what is in doubt stays on the host, with the small parts between") {
  const Placed placed = Place();
  CHECK(placed.sides == "DhhhD");
  const std::vector<Remark>& remarks = placed.report.passes.at(0).remarks;
  const auto miss = std::ranges::find(remarks, "b", &Remark::node);
  REQUIRE(miss != remarks.end());
  CHECK(miss->condition == "on_device");
  CHECK(miss->detail == "'a' must stay in [-1, 1], which is not proved");
}

TEST_CASE("the least size is an option, and nodes can be pinned") {
  CHECK(Place({{"min_nodes", int64_t{1}}}).sides == "DhDhD");
  CHECK(Place({}, {"y"}).sides == "Dhhhh");
  CHECK_ERROR(Place({}, {"z"}), "(NotFound)");
}

TEST_CASE("without a profile nothing is placed") { CHECK(Place({}, {}, "cpu").sides == "-----"); }

TEST_CASE("the library checks, splits, and refuses to write whole what does not fit") {
  const TempDir folder;
  WriteFile(folder / "m.onnxtxt", kMixed);
  Config config(folder / "m.onnxtxt");
  config.SetTarget("tensorturbo");
  config.pass_builder()->ClearPasses();
  CHECK(CheckModel(config).Count("conditional") == 2);
  CHECK_THROWS_AS(Optimize(config), DoesNotFit);

  const PartitionedModel split = PartitionModel(config);
  REQUIRE(split.parts().size() == 3);
  CHECK(split.parts()[2].inputs == std::vector<std::string>{"d", "x"});
  const auto refuse = [](const std::vector<std::string>&) { throw Unavailable("no"); };
  CHECK_ERROR(split.Save(folder / "new/parts", refuse), "no");
  CHECK(folder.List() == std::vector<std::string>{"m.onnxtxt"});
  split.Save(folder / "new/parts");
  CHECK(MapFile(folder / "new/parts/part_1_host.onnx").text() == split.PartBytes(1));
}

}  // namespace
}  // namespace tenon::testing
