#include <tenon/tenon.h>

#include "support/files.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

struct Pooling {
  Pooling() {
    WriteFile(config.model_path(), R"(
      input: "data" input_shape { dim: 1 dim: 1 dim: 2 dim: 2 }
      layer { name: "pool" type: "Pooling" bottom: "data" top: "pool"
              pooling_param { pool: MAX kernel_size: 2 stride: 2 } })");
  }

  TempDir dir;
  Config config{dir / "net.prototxt"};
};

TEST_CASE_FIXTURE(Pooling, "a fed tensor overrides the sizes that a Caffe model declares") {
  config.settings().surgery.renames["data"] = "x";
  const auto predictor = CreatePredictor(config);
  const auto pooled = [](Predictor& runner, const Tensor& x) {
    return runner.Run({{"x", x}}).at("pool");
  };
  const Tensor declared = F32({1, 1, 2, 2}, {1, 4, 2, 3});
  CHECK(pooled(*predictor, declared) == F32({1, 1, 1, 1}, {4}));
  CHECK(pooled(*predictor, F32({1, 1, 2, 3}, {1, 4, 9, 2, 3, 8})) == F32({1, 1, 1, 2}, {4, 9}));
  CHECK(pooled(*predictor->Clone(), F32({2, 1, 2, 2}, {1, 2, 3, 4, 8, 7, 6, 5})) ==
        F32({2, 1, 1, 1}, {4, 8}));
  CHECK(pooled(*predictor, declared) == F32({1, 1, 1, 1}, {4}));

  const auto x = predictor->GetInputHandle("x");
  x->Set(F32({1, 2, 2, 2}, {1, 2, 3, 4, 8, 7, 6, 5}));
  predictor->Run();
  CHECK(predictor->GetOutputHandle("pool")->tensor() == F32({1, 2, 1, 1}, {4, 8}));
}

TEST_CASE_FIXTURE(Pooling, "a size that cannot be left free does not keep others from it") {
  WriteFile(config.model_path(), R"(
    input: "data" input_shape { dim: 1 dim: 1 dim: 2 dim: 2 }
    layer { name: "up" type: "Deconvolution" bottom: "data" top: "up"
            convolution_param { num_output: 1 kernel_size: 2 bias_term: false
                                weight_filler { type: "bilinear" } } })");
  const auto predictor = CreatePredictor(config);
  const auto program_for = [&](const Ints& shape) {
    predictor->Run({{"data", Tensor::Zeros(DType::kFloat32, shape)}});
    return &predictor->program();
  };
  program_for({1, 2, 2, 2});
  const Program* wider = program_for({1, 1, 2, 3});
  CHECK(program_for({1, 1, 2, 4}) == wider);
}

TEST_CASE_FIXTURE(Pooling, "a shape that the user has fixed is binding") {
  config.settings().surgery.shapes["data"] = {"1", "1", "4", "4"};
  CHECK_ERROR(CreatePredictor(config)->Run({{"data", F32({1, 1, 2, 2}, {1, 4, 2, 3})}}),
              "Axis 2 is fixed at 4");
}

}  // namespace
}  // namespace tenon::testing
