// The operator tests that the `onnx` package ships, on each target that runs. A case must give the
// expected values, unless known_refusals.txt lists it, in which case it must say (Unimplemented).
// Those in wrong_expectations.txt must give other values.
// TENON_CASES=a,b keeps to the cases whose names contain "a" or "b".
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <sstream>

#include "formats/onnx/import.h"
#include "formats/onnx/value_file.h"
#include "ir/walk.h"
#include "pass_manager/pass_manager.h"
#include "runtime/executor.h"
#include "support/files.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"
#include "tests/harness/jobs.h"

namespace tenon::testing {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    if (!part.empty() && part[0] != '#') parts.push_back(part);
  }
  return parts;
}

bool IsSelected(const std::string& name) {
  const char* wanted = std::getenv("TENON_CASES");
  const std::vector<std::string> parts = Split(wanted ? wanted : "test_", ',');
  return std::any_of(parts.begin(), parts.end(),
                     [&](const std::string& part) { return name.find(part) != std::string::npos; });
}

// Its inputs and outputs are numeric or boolean, and it is neither random nor for training.
bool IsInScope(const std::string& name, const Model& model) {
  if (name.find("training") != std::string::npos && name.find("dropout") != std::string::npos)
    return false;
  for (const std::vector<Port>* ports :
       {&model.graph().input_ports(), &model.graph().output_ports()}) {
    for (const Port& port : *ports) {
      if (!IsNumeric(port.declared.dtype)) return false;
    }
  }
  const std::vector<Node*> nodes = AllNodes(model.graph());
  return std::none_of(nodes.begin(), nodes.end(), [](const Node* node) {
    return Has(*node, Trait::kRandom) || node->op().domain.ends_with("training");
  });
}

struct Suite {
  std::string target;
  std::vector<std::shared_ptr<const Backend>> backends = JobFor(target).backends;
  // The cases in which every launch was the target's own.
  int claimed = 0;
};

// Empty if every output is right.
std::string RunCase(const fs::path& folder, std::unique_ptr<Model> model, Suite& suite) {
  const std::string& target = suite.target;
  ManagerFor(target).Run(JobFor(target).passes, *model);
  const auto program = std::make_shared<Program>(std::move(model), suite.backends, Reference(),
                                                 ProgramOptions{.threads = 1});
  const Graph& graph = program->model().graph();
  const std::string data = folder / "test_data_set_0";

  std::vector<Datum> inputs;
  for (const Port& port : graph.input_ports()) {
    const std::string file = Format("{}/input_{}.pb", data, inputs.size());
    inputs.push_back(port.default_value.defined() ? Datum() : ReadOnnxValue(file, port.declared));
  }
  std::vector<KernelTime> launches;
  const std::vector<Datum> outputs = Executor(program).Run(inputs, {.profile = &launches});
  suite.claimed += std::ranges::all_of(
      launches, [&](const KernelTime& launch) { return launch.backend == target; });
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Datum expected =
        ReadOnnxValue(Format("{}/output_{}.pb", data, i), graph.output_ports()[i].declared);
    // The package's own tolerance, widened to two roundings for the 16-bit floats.
    const double rounding = IsFloat(expected.dtype()) ? 2 * Epsilon(expected.dtype()) : 0;
    const std::string mismatch =
        Mismatch(outputs[i], expected, std::max(1e-5, rounding / 4), std::max(1e-3, rounding));
    if (!mismatch.empty()) return Format("output {}: {}", i, mismatch);
  }
  return "";
}

void RunSuite(const std::string& target) {
  const char* root = std::getenv("TENON_ONNX_TESTS");
  REQUIRE_MESSAGE(root, "TENON_ONNX_TESTS must name onnx/backend/test/data");
  const std::vector<std::string> listed =
      Split(ReadTextFile("tests/conformance/known_refusals.txt"), '\n');
  const std::vector<std::string> wrong =
      Split(ReadTextFile("tests/conformance/wrong_expectations.txt"), '\n');
  const std::set<fs::path> folders(fs::directory_iterator(fs::path(root) / "node"),
                                   fs::directory_iterator());

  Suite suite{target};
  int in_scope = 0;
  int passed = 0;
  for (const fs::path& folder : folders) {
    const std::string name = folder.filename();
    if (!IsSelected(name)) continue;
    bool counts = true;
    std::string outcome;
    try {
      std::unique_ptr<Model> model = ImportOnnx(folder / "model.onnx", Ops());
      counts = IsInScope(name, *model);
      if (counts) outcome = RunCase(folder, std::move(model), suite);
    } catch (const Error& error) {
      outcome = error.what();
    }
    if (!counts) continue;
    ++in_scope;
    passed += outcome.empty() ? 1 : 0;
    if (std::ranges::count(wrong, name) > 0) {
      CHECK_MESSAGE(outcome.starts_with("output 0: element"), name, ": ", outcome);
    } else if (std::find(listed.begin(), listed.end(), name) == listed.end()) {
      if (!outcome.empty()) FAIL_CHECK(name, ": ", outcome);
    } else if (!outcome.starts_with("(Unimplemented)")) {
      FAIL_CHECK(name, " is listed as refused, but: ",
                 (outcome.empty() ? std::string("it passes") : outcome));
    }
  }
  MESSAGE(Format("{}: {} of {} cases pass; {} ran on no other backend", target, passed, in_scope,
                 suite.claimed));
  CHECK(in_scope > 0);
  CHECK(passed >= 0.95 * in_scope);
}

TEST_CASE("the standard's operator tests pass on the reference target") { RunSuite("reference"); }

TEST_CASE("the standard's operator tests pass on the cpu target") { RunSuite("cpu"); }

// Compiling its kernels takes minutes, so it runs only with --no-skip.
TEST_CASE("the standard's operator tests pass on the opencl target" * doctest::skip()) {
  RunSuite("opencl");
}

}  // namespace
}  // namespace tenon::testing
