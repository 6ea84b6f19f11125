#include <tenon/pass.h>
#include <tenon/tenon.h>

#include <thread>

#include "support/files.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

// y = relu(2 x + 1) over each row's sum, as a MatMul and an Add that can be fused.
struct Fixture {
  Fixture() {
    WriteFile(config.model_path(), R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[batch,2] x) => (float[batch,1] y) <float[2,1] w = {2, 2}, float[1] b = {1}> {
        m = MatMul(x, w)  a = Add(m, b)  y = Relu(a) })");
    config.SetThreads(1);
  }

  TempDir dir;
  Config config{dir / "model.onnxtxt"};
};

TEST_CASE_FIXTURE(Fixture, "handles carry values in and out, at sizes that change") {
  const auto predictor = CreatePredictor(config);
  const auto x = predictor->GetInputHandle(predictor->GetInputNames().at(0));
  const auto y = predictor->GetOutputHandle("y");
  const std::vector<float> values = {1, 2, -3, 1};
  for (const int64_t batch : {2, 1, 2}) {
    x->Reshape({batch, 2});
    x->CopyFromCpu(values.data());
    CHECK(predictor->Run());
    std::vector<float> result = {-1, -1};
    y->CopyToCpu(result.data());
    CHECK(y->shape() == Ints{batch, 1});
    CHECK(result == std::vector<float>{7, batch == 2 ? 0.0F : -1.0F});
  }
}

TEST_CASE_FIXTURE(Fixture, "a misuse of the predictor names the tensor") {
  const auto predictor = CreatePredictor(config);
  const auto x = predictor->GetInputHandle("x");
  const std::vector<double> doubles(2);
  const std::vector<float> floats(3);
  CHECK_ERROR(predictor->GetInputHandle("z"), "(NotFound) the model has no input 'z'");
  CHECK_ERROR(predictor->Run(), "'x'");
  CHECK_ERROR(predictor->GetOutputHandle("y")->shape(), "'y' has no value yet");
  CHECK_ERROR(x->CopyFromCpu(floats.data()), "Call Reshape first");
  x->Reshape({1, 3});
  CHECK_ERROR(x->CopyFromCpu(doubles.data()), "input 'x' is float32, but is given float64");
  x->CopyFromCpu(floats.data());
  CHECK_ERROR(predictor->Run(), "(InvalidArgument) input 'x'");
}

TEST_CASE_FIXTURE(Fixture, "clones run on their own threads, and outlive the original") {
  auto predictor = CreatePredictor(config);
  const std::unique_ptr<Predictor> clones[] = {predictor->Clone(), predictor->Clone()};
  predictor.reset();
  int wrong[] = {0, 0};
  const auto work = [&](int which) {
    for (int64_t run = 0; run < 200; ++run) {
      const int64_t batch = 1 + (run + which) % 20;
      const Tensor y =
          clones[which]->Run({{"x", Tensor::Full(DType::kFloat32, {batch, 2}, which)}}).at("y");
      wrong[which] += y == Tensor::Full(DType::kFloat32, {batch, 1}, 4 * which + 1) ? 0 : 1;
    }
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  CHECK(wrong[0] + wrong[1] == 0);
}

TEST_CASE_FIXTURE(Fixture, "Optimize writes standard operators, with the builder's edits") {
  CHECK(Optimize(config).ToText().find("Gemm") != std::string::npos);
  PassBuilder* builder = config.pass_builder();
  builder->DeletePass("fc_fuse_pass");
  CHECK(Optimize(config).report().nodes_after == 3);
  config.SetTarget("onnx");
  CHECK(builder->GetPassIndex("fc_fuse_pass") == static_cast<size_t>(-1));

  Config from_bytes;
  from_bytes.SetModelBuffer(Optimize(config).ToBytes());
  CHECK(CreatePredictor(from_bytes)->Run({{"x", F32({1, 2}, {1, 2})}}).at("y") == F32({1, 1}, {7}));
}

TEST_CASE_FIXTURE(Fixture, "an unknown pass is refused before the model is read") {
  config.SetModel(dir / "missing.onnx");
  config.pass_builder()->AppendPass("fc_fuse_pas");
  CHECK_ERROR(Optimize(config),
              "(NotFound) there is no pass 'fc_fuse_pas'\n  [Hint: Did you mean 'fc_fuse_pass'?]");
}

TEST_CASE_FIXTURE(Fixture, "analysis passes really run, in list order") {
  std::vector<size_t> nodes;
  config.Extend([&](Registry& registry) {
    registry.AddAnalysisPass({"count_pass", "", [&](Job& job) {
                                nodes.push_back(CountNodes(job.RequireModel().graph()));
                              }});
  });
  config.pass_builder()->SetAnalysisPasses(
      {"ir_graph_build_pass", "count_pass", "ir_analysis_pass", "count_pass"});
  Optimize(config);
  CHECK(nodes == std::vector<size_t>{3, 2});
  config.pass_builder()->SetAnalysisPasses({"count_pass"});
  CHECK_ERROR(Optimize(config), "(PreconditionNotMet) no model has been read yet");
}

TEST_CASE_FIXTURE(Fixture, "a faulty pipeline file changes nothing") {
  const std::string before = config.PipelineJson();
  WriteFile(dir / "p.json", R"({"passes": [], "edits": [{"delete": 3}]})");
  CHECK_ERROR(config.LoadPipeline(dir / "p.json"), "$.edits[0]: cannot delete the pass at index 3");
  CHECK(config.PipelineJson() == before);
}

}  // namespace
}  // namespace tenon::testing
