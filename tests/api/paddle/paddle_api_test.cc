#include <fcntl.h>
#include <paddle_inference_api.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "formats/npz/npz.h"
#include "support/files.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

namespace pd = paddle_infer;
using Floats = std::vector<float>;

// y = relu(2 * (sum of a row) + 1).
struct Fixture {
  Fixture() {
    WriteFile(path, R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[batch,2] x) => (float[batch,1] y) <float[2,1] w = {2, 2}, float[1] b = {1}> {
        m = MatMul(x, w)  a = Add(m, b)  y = Relu(a) })");
    config.SetProgFile(path);
    config.DisableGlogInfo();
  }

  // What `action` writes to a standard stream.
  std::string Written(std::FILE* stream, const std::function<void()>& action) const {
    std::fflush(stream);
    const int saved = dup(fileno(stream));
    const int file = open((dir / "stream").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    dup2(file, fileno(stream));
    action();
    std::fflush(stream);
    dup2(saved, fileno(stream));
    close(file);
    close(saved);
    return ReadTextFile(dir / "stream");
  }

  TempDir dir;
  std::string path = dir / "model.onnxtxt";
  pd::Config config;
};

Floats Output(pd::Predictor& predictor) {
  const auto y = predictor.GetOutputHandle("y");
  Floats values(y->shape().at(0));
  y->CopyToCpu(values.data());
  return values;
}

Floats Predict(pd::Predictor& predictor, const Floats& rows) {
  const auto x = predictor.GetInputHandle("x");
  x->Reshape({static_cast<int>(rows.size() / 2), 2});
  x->CopyFromCpu(rows.data());
  predictor.Run();
  return Output(predictor);
}

bool Contains(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

TEST_CASE_FIXTURE(Fixture, "values go in by a copy, through tenon's memory, or from the caller's") {
  const auto predictor = pd::CreatePredictor(config);
  CHECK(predictor->GetInputTensorShape().at("x") == Ints{-1, 2});
  CHECK(predictor->GetInputTypes().at("x") == pd::FLOAT32);
  CHECK(Predict(*predictor, {1, 2, -3, 1}) == Floats{7, 0});

  const auto x = predictor->GetInputHandle("x");
  x->Reshape({1, 2});
  auto* memory = x->mutable_data<float>(pd::PlaceType::kCPU);
  for (const float value : {1.0F, 2.0F}) {
    std::fill_n(memory, 2, value);
    predictor->Run();
    CHECK(Output(*predictor) == Floats{4 * value + 1});
  }

  x->CopyFromCpu(Floats{3, 4}.data());
  memory[0] = 5;
  predictor->Run();
  CHECK(Output(*predictor) == Floats{19});

  Floats own = {0, 0};
  x->ShareExternalData(own.data(), {1, 2}, pd::PlaceType::kCPU);
  own[1] = 5;
  predictor->TryShrinkMemory();
  predictor->Run();
  pd::PlaceType place = pd::PlaceType::kUNK;
  int size = 0;
  CHECK(*predictor->GetOutputHandle("y")->data<float>(&place, &size) == 11);
  CHECK(place == pd::PlaceType::kCPU);
  CHECK(size == 1);
}

TEST_CASE_FIXTURE(Fixture, "misuse of a tensor is named") {
  const auto predictor = pd::CreatePredictor(config);
  const auto x = predictor->GetInputHandle("x");
  CHECK_ERROR(x->mutable_data<float>(pd::PlaceType::kCPU), "Call Reshape first");
  x->Reshape({1, 2});
  CHECK_ERROR(x->mutable_data<int32_t>(pd::PlaceType::kCPU), "'x' is float32, not int32");
  CHECK_ERROR(x->mutable_data<float>(pd::PlaceType::kGPU), "(PreconditionNotMet)");
  CHECK_ERROR(x->mutable_data<float>(pd::PlaceType::kXPU), "(Unimplemented)");
  CHECK(pd::GetNumBytesOfDataType(pd::INT64) == 8);
}

TEST_CASE_FIXTURE(Fixture, "a pool's predictors run side by side") {
  pd::services::PredictorPool pool(config, 2);
  std::vector<Floats> results(2);
  std::thread other([&] { results[1] = Predict(*pool.Retrieve(1), {2, 2}); });
  results[0] = Predict(*pool.Retrieve(0), {1, 1});
  other.join();
  CHECK(results == std::vector<Floats>{{5}, {9}});
  CHECK_ERROR(pool.Retrieve(2), "(OutOfRange)");
}

TEST_CASE_FIXTURE(Fixture, "a setter with no effect warns once, and DisableGlogInfo silences all") {
  const auto log = [&](bool silenced) {
    return Written(stderr, [&] {
      pd::Config loud(path, "");
      loud.SetMkldnnCacheCapacity(10);
      loud.pass_builder()->AppendPass("squared_mat_sub_fuse_pass");
      if (silenced) loud.DisableGlogInfo();
      pd::CreatePredictor(pd::Config(loud));
    });
  };
  const std::string text = log(false);
  CHECK(Contains(text, "SetMkldnnCacheCapacity has no effect"));
  CHECK(text.find("SetMkldnnCacheCapacity") == text.rfind("SetMkldnnCacheCapacity"));
  CHECK(Contains(text, "squared_mat_sub_fuse_pass is skipped"));
  CHECK(Contains(text, "--- Running analysis [ir_graph_build_pass]"));
  CHECK(log(true).empty());
}

TEST_CASE_FIXTURE(Fixture, "the GPU's setters select CUDA, and keep the user's edits") {
  const std::string text = Written(stderr, [] {
    pd::Config gpu;
    paddle::PassStrategy* builder = gpu.pass_builder();
    builder->DeletePass("fc_fuse_pass");
    gpu.EnableUseGpu(100, 1);
    CHECK(gpu.tenon_config().target() == "cuda");
    gpu.EnableTensorRtEngine(1 << 20, 1, 3, pd::PrecisionType::kHalf);
    CHECK(builder->AllPasses().back() == "tensorrt_subgraph_pass");
    CHECK(gpu.use_gpu());
    CHECK(gpu.tenon_config().settings().precision == "fp16");
    CHECK(gpu.gpu_device_id() == 1);
    CHECK(builder->GetPassIndex("fc_fuse_pass") == static_cast<size_t>(-1));
    gpu.DisableGpu();
    CHECK_FALSE(gpu.use_gpu());
    CHECK(builder->AllPasses().back() != "tensorrt_subgraph_pass");
  });
  CHECK(Contains(text, "pool size has no effect"));
}

TEST_CASE_FIXTURE(Fixture, "TensorRT's setters reach its pass") {
  config.EnableTensorRtEngine(1 << 20, 1, 1);
  config.Exp_DisableTensorRtOPs({"relu"});
  config.tenon_config().settings().engine = "simulated";
  config.SetOptimCacheDir(dir / "cache");
  config.SwitchIrDebug(true, {"tensorrt_subgraph_pass"});
  const auto predictor = pd::CreatePredictor(config);
  CHECK(Predict(*predictor, {1, 2}) == Floats{7});
  CHECK(Contains(ReadTextFile(dir / "cache/0_ir_tensorrt_subgraph_pass.dot"), "Engine"));
}

TEST_CASE_FIXTURE(Fixture, "TensorRT's kInt8 quantises the model if there is data") {
  config.EnableTensorRtEngine(1 << 20, 1, 1, pd::PrecisionType::kInt8);
  config.tenon_config().settings().engine = "simulated";
  config.SetOptimCacheDir(dir / "cache");
  config.SwitchIrDebug(true, {"tensorrt_subgraph_pass"});
  const auto is_quantised = [&] {
    CHECK(Predict(*pd::CreatePredictor(config), {1, 2})[0] == doctest::Approx(7).epsilon(0.02));
    return Contains(ReadTextFile(dir / "cache/0_ir_tensorrt_subgraph_pass.dot"), "QuantizeLinear");
  };
  CHECK_FALSE(is_quantised());
  WriteNpz(dir / "typical.npz", {{"x", F32({2, 2}, {1, 2, -2, 0.5})}});
  config.tenon_config().settings().calibration = dir / "typical.npz";
  CHECK(is_quantised());
}

TEST_CASE_FIXTURE(Fixture, "without TensorRT or a GPU, the error says what to install") {
  setenv("CUDA_VISIBLE_DEVICES", "", /*overwrite=*/1);
  config.EnableTensorRtEngine();
  CHECK_ERROR(pd::CreatePredictor(config), "pip install onnxruntime-gpu");
}

TEST_CASE_FIXTURE(Fixture, "an engine stays selected when the GPU is switched off") {
  config.EnableONNXRuntime();
  config.DisableGpu();
  CHECK(config.use_onnxruntime());
  config.DisableONNXRuntime();
  CHECK(config.tenon_config().target() == "cpu");
  config.EnableOpenVINOEngine(pd::PrecisionType::kBf16);
  CHECK(config.openvino_engine_enabled());
  CHECK(config.tenon_config().settings().precision == "bf16");
}

TEST_CASE_FIXTURE(Fixture, "pictures and the saved model go to the cache folder") {
  config.SetOptimCacheDir(dir / "cache");
  config.EnableSaveOptimModel(true);
  config.SwitchIrDebug(true, {"is_test_pass", "fc_fuse_pass"});
  pd::CreatePredictor(config);
  CHECK(Contains(ReadTextFile(dir / "cache/0_ir_fc_fuse_pass.dot"), "digraph"));
  pd::Config saved(dir / "cache/_optimized.onnx", "");
  saved.DisableGlogInfo();
  CHECK(Predict(*pd::CreatePredictor(saved), {1, 2}) == Floats{7});
}

TEST_CASE_FIXTURE(Fixture, "the profile shows that SwitchIrOptim(false) runs no pass") {
  config.EnableProfile();
  const auto profile = [&] {
    return Written(stdout, [&] { Predict(*pd::CreatePredictor(config), {1, 2}); });
  };
  CHECK_FALSE(Contains(profile(), "Relu"));
  config.SwitchIrOptim(false);
  CHECK(Contains(profile(), "Relu"));
  config.SetOptimizationLevel(2);
  CHECK(Contains(profile(), "Relu"));
  config.SetOptimizationLevel(0);
  config.SwitchIrOptim(true);
  CHECK(Contains(profile(), "Relu"));
}

TEST_CASE_FIXTURE(Fixture, "the pass for mixed precision is idle until a precision is set") {
  config.pass_builder()->SetPasses({"auto_mixed_precision_pass"});
  // Half precision cannot tell 4097 from 4096.
  CHECK(Predict(*pd::CreatePredictor(config), {4097, 0}) == Floats{8195});
}

TEST_CASE_FIXTURE(Fixture, "kInt8 quantises the model") {
  config.EnableCustomDevice("cpu", 0, pd::PrecisionType::kInt8);
  // Beside 4097, a 3 rounds to the level of 0.
  const auto predictor = pd::CreatePredictor(config);
  CHECK(Predict(*predictor, {4097, 3}) == Predict(*predictor, {4097, 0}));
  CHECK(Predict(*predictor, {4097, 0})[0] == doctest::Approx(8195).epsilon(0.01));
}

TEST_CASE_FIXTURE(Fixture, "the outputs' sizes and types are known before a run") {
  const auto predictor = pd::CreatePredictor(config);
  CHECK(predictor->GetOutputTensorShape().at("y") == Ints{-1, 1});
  CHECK(predictor->GetOutputTypes().at("y") == pd::FLOAT32);
}

TEST_CASE_FIXTURE(Fixture, "each hook sees each node's result") {
  config.SwitchIrOptim(false);
  const auto predictor = pd::CreatePredictor(config);
  std::vector<std::string> seen;
  std::vector<paddle::Tensor> kept;
  predictor->RegisterOutputHook([&](const std::string& op, const std::string& name,
                                    const paddle::Tensor&) { seen.push_back(op + " " + name); });
  predictor->RegisterOutputHook([&](const auto&, const auto&, const paddle::Tensor& tensor) {
    kept.push_back(tensor.copy_to(paddle::CPUPlace(), true));
  });
  Predict(*predictor, {-1, -2});
  CHECK(seen == std::vector<std::string>{"MatMul m", "Add a", "Relu y"});
  REQUIRE(kept.size() == 3);
  CHECK(kept[0].shape() == Ints{1, 1});
  CHECK(*kept[0].data<float>() == -6);
  CHECK(*kept[1].data<float>() == -5);
  CHECK_ERROR(kept[0].data<int32_t>(), "'m' is float32, not int32");
}

TEST_CASE_FIXTURE(Fixture, "operators of the listed types stay in float32") {
  config.EnableMkldnnBfloat16();
  // bfloat16 cannot tell 257 from 256.
  CHECK(Predict(*pd::CreatePredictor(config), {257, 0}) != Floats{515});
  config.Exp_DisableMixedPrecisionOps({"feed", "fetch", "matmul_v2", "elementwise_add", "relu"});
  CHECK(Predict(*pd::CreatePredictor(config), {257, 0}) == Floats{515});
}

TEST_CASE_FIXTURE(Fixture, "inputs and outputs take a low precision only when asked") {
  config.EnableLowPrecisionIO();
  CHECK(pd::CreatePredictor(config)->GetInputTypes().at("x") == pd::FLOAT32);
  config.EnableMkldnnBfloat16();
  config.Exp_DisableMixedPrecisionOps({"fetch"});
  const auto predictor = pd::CreatePredictor(config);
  CHECK(predictor->GetInputTypes().at("x") == pd::BFLOAT16);
  CHECK(predictor->GetOutputTypes().at("y") == pd::FLOAT32);
}

TEST_CASE_FIXTURE(Fixture, "a custom device is the target of its name") {
  config.EnableCustomDevice("Reference");
  CHECK(config.tenon_config().target() == "reference");
  CHECK(Predict(*pd::CreatePredictor(config), {1, 2}) == Floats{7});
  CHECK_ERROR(config.EnableCustomDevice("mlu"), "(NotFound)");
  CHECK(config.custom_device_type() == "Reference");
}

TEST_CASE_FIXTURE(Fixture, "Paddle 1's spelling runs the same predictor") {
  const auto predictor = paddle::CreatePaddlePredictor<paddle::AnalysisConfig>(config);
  const std::unique_ptr<paddle::ZeroCopyTensor> x = predictor->GetInputTensor("x");
  x->Reshape({1, 2});
  x->copy_from_cpu(Floats{1, 2}.data());
  predictor->ZeroCopyRun();
  float y = 0;
  predictor->GetOutputTensor("y")->copy_to_cpu(&y);
  CHECK(y == 7);
}

TEST_CASE_FIXTURE(Fixture, "the setters that OCR programs call leave the result as it is") {
  config.DisableGpu();
  config.EnableMKLDNN();
  config.EnableMkldnnInt8();
  config.SetMKLDNNOp({"conv2d"});
  config.SetMkldnnCacheCapacity(10);
  config.Exp_DisableMixedPrecisionOps({"feed", "fetch"});
  config.EnableNewIR(true);
  config.EnableCINN();
  config.EnableNewExecutor();
  config.SetOptimizationLevel(3);
  config.SwitchUseFeedFetchOps(false);
  config.SwitchSpecifyInputNames(true);
  config.EnableMemoryOptim();
  config.pass_builder()->DeletePass("matmul_transpose_reshape_fuse_pass");
  CHECK(Predict(*pd::CreatePredictor(config), {1, 2}) == Floats{7});
}

std::string SharedModel() {
  const char* shared = std::getenv("TENON_SHARED");
  return std::string(shared ? shared : "../shared") + "/models/paddle/ppocr_v2_cls";
}

TEST_CASE("a model in memory is the model in its files" *
          doctest::skip(access(SharedModel().c_str(), F_OK) != 0)) {
  const auto scores = [](pd::Config config) {
    config.DisableGlogInfo();
    const auto predictor = pd::CreatePredictor(config);
    const auto x = predictor->GetInputHandle("x");
    x->Reshape({1, 3, 48, 192});
    std::fill_n(x->mutable_data<float>(pd::PlaceType::kCPU), 3 * 48 * 96, 1);
    predictor->Run();
    Floats values(2);
    predictor->GetOutputHandle(predictor->GetOutputNames().at(0))->CopyToCpu(values.data());
    return values;
  };
  const MappedFile program = MapFile(SharedModel() + "/inference.pdmodel");
  const MappedFile parameters = MapFile(SharedModel() + "/inference.pdiparams");
  pd::Config in_memory;
  in_memory.SetModelBuffer(program.text().data(), program.size, parameters.text().data(),
                           parameters.size);
  CHECK(scores(in_memory) == scores(pd::Config(SharedModel(), "inference")));
}

TEST_CASE_FIXTURE(Fixture, "a name of Paddle's stands for the matching pass") {
  PassBuilder& builder = *config.pass_builder();
  CHECK(builder.GetPassIndex("multihead_matmul_fuse_pass_v2") ==
        builder.GetPassIndex("multihead_matmul_fuse_pass"));
  builder.DeletePass("conv_activation_mkldnn_fuse_pass");
  CHECK(builder.GetPassIndex("conv_elementwise_add_act_fuse_pass") == static_cast<size_t>(-1));

  builder.SetPasses({"is_test_pass", "mul_gru_fuse_pass"});
  builder.AppendAnalysisPass("memory_optimize_pass");
  CHECK(builder.DebugString() == "  - is_test_pass\n  - mul_gru_fuse_pass\n");
  const Report report = Optimize(config.tenon_config()).report();
  REQUIRE(report.passes.size() == 1);
  CHECK(report.passes[0].name == "fc_gru_fuse_pass");
  builder.AppendPass("is_tset_pass");
  CHECK_ERROR(pd::CreatePredictor(config), "(NotFound)");
}

}  // namespace
}  // namespace tenon::testing
