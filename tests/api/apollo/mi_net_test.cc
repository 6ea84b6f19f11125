#include "modules/perception/common/inference/migraphx/mi_net.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>

#include "formats/npz/npz.h"
#include "support/files.h"

namespace {

using apollo::perception::base::Blob;
using apollo::perception::base::SyncedMemory;
using apollo::perception::inference::MINet;
using doctest::Contains;
using Floats = std::vector<float>;
using Shape = std::vector<int>;

// y = relu(x0 - x1), z = 2 y.
std::string Folder() {
  const char* scratch = std::getenv("TEST_TMPDIR");
  const std::string folder = std::string(scratch ? scratch : "out") + "/apollo";
  tenon::CreateDirectories(folder);
  tenon::WriteFile(folder + "/deploy.pt", R"(
    layer { type: "Input" top: "x" top: "unread" input_param { shape { dim: [1, 2, 1, 1] } } }
    layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y"
            inner_product_param { num_output: 1 bias_term: false }
            blobs { shape { dim: [1, 2] } data: [1, -1] } }
    layer { name: "relu" type: "ReLU" bottom: "y" top: "y" }
    layer { name: "twice" type: "Power" bottom: "y" top: "z" power_param { scale: 2 } })");
  return folder;
}

Floats Contents(const Blob<float>& blob) {
  return {blob.cpu_data(), blob.cpu_data() + blob.count()};
}

void Fill(Blob<float>& blob, const Floats& values) {
  blob.Reshape(static_cast<int>(values.size() / 2), 2, 1, 1);
  std::ranges::copy(values, blob.mutable_cpu_data());
}

TEST_CASE("a net runs on the target migraphx, with its blobs on the host") {
  MINet net("deploy.pt", "", {"z"}, {"x"}, Folder());
  net.set_gpu_target("migraphx");
  REQUIRE(net.Init({{"x", {1, 2, 1, 1}}}));
  Fill(*net.get_blob("x"), {5, 1});
  net.Infer();
  CHECK(Contents(*net.get_blob("z")) == Floats{8});
}

TEST_CASE("the batch varies up to the maximum") {
  for (const int gpu_id : {-1, 0}) {
    MINet net("deploy.pt", "", {"y", "z", "absent", "z"}, {"x"}, Folder());
    net.set_gpu_id(gpu_id);
    net.set_gpu_target("opencl");
    net.set_max_batch_size(3);
    REQUIRE(net.Init({{"x", {2, 2, 1, 1}}}));
    const auto x = net.get_blob("x"), y = net.get_blob("y"), z = net.get_blob("z");
    CHECK(net.get_blob("absent") == nullptr);
    CHECK(y->shape() == Shape{2, 1});

    Fill(*x, {5, 1, 1, 5, 3, 2});
    net.Infer();
    CHECK(Contents(*y) == Floats{4, 0, 1});
    const float* address = z->cpu_data();
    Fill(*x, {9, 2});
    net.Infer();
    CHECK(Contents(*z) == Floats{14});
    CHECK(z->cpu_data() == address);

    x->Reshape(4, 2, 1, 1);
    CHECK_THROWS_WITH(net.Infer(), Contains("(OutOfRange) blob 'x' has a batch of 4"));
    x->Reshape(1, 3, 1, 1);
    CHECK_THROWS_WITH(net.Infer(), Contains("the net was built for [2, 2, 1, 1]"));
  }
}

TEST_CASE("calibration data makes the net int8") {
  const tenon::Tensor typical =
      tenon::Tensor::FromDoubles(tenon::DType::kFloat32, {2, 2, 1, 1}, {255, 0, 100, 50});
  tenon::WriteNpz(Folder() + "/typical.npz", {{"x", typical}});
  MINet net("deploy.pt", "", {"z"}, {"x"}, Folder());
  net.set_gpu_id(-1);
  net.set_int8_calibration("typical.npz");
  REQUIRE(net.Init({}));
  // The levels are the whole numbers.
  Fill(*net.get_blob("x"), {9.25, 1.75});
  net.Infer();
  CHECK(Contents(*net.get_blob("z"))[0] == doctest::Approx(14).epsilon(0.01));
}

TEST_CASE("a blob crosses to the device and back only when asked") {
  auto net = std::make_unique<MINet>(Folder() + "/deploy.pt", "", std::vector<std::string>{"z"},
                                     std::vector<std::string>{"x"});
  net->set_gpu_target("opencl");
  REQUIRE(net->Init({}));
  const auto x = net->get_blob("x"), z = net->get_blob("z");
  Fill(*x, {7, 3});
  float* stale = x->mutable_cpu_data();
  CHECK(x->head() == SyncedMemory::HEAD_AT_CPU);
  x->mutable_gpu_data();
  stale[0] = 100;  // So only the device has the 7.
  net->Infer();
  CHECK(x->head() == SyncedMemory::HEAD_AT_GPU);
  CHECK(z->head() == SyncedMemory::HEAD_AT_GPU);
  net.reset();
  CHECK(Contents(*z) == Floats{8});
  CHECK(z->head() == SyncedMemory::SYNCED);
  CHECK(Contents(*x) == Floats{7, 3});
}

TEST_CASE("a failed Init says so, and set_model_info names another net") {
  MINet net("nowhere.prototxt", "", {"q"}, {"x"});
  net.set_gpu_id(-1);
  CHECK_FALSE(net.Init({}));
  CHECK(net.get_blob("x") == nullptr);
  CHECK_THROWS_WITH(net.Infer(), Contains("(PreconditionNotMet)"));
  net.set_model_info(Folder() + "/deploy.pt", {"x"}, {"y"});
  REQUIRE(net.Init({}));
  CHECK(net.get_blob("z") == nullptr);
  CHECK_THROWS_WITH(net.get_blob("y")->gpu_data(), Contains("no GPU memory"));
}

TEST_CASE("a blob's shape, places and memory") {
  Blob<float> blob(Shape{2, 3, 4});
  CHECK(blob.shape_string() == "2 3 4 (24)");
  CHECK(Shape{blob.shape(-1), blob.count(1), blob.count(0, 2), blob.width()} == Shape{4, 12, 6, 1});
  CHECK(Shape{blob.offset(1, 2, 3), blob.offset(Shape{1, 2})} == Shape{23, 20});
  CHECK(Contents(blob) == Floats(24, 0));
  blob.mutable_cpu_data()[1] = 5;
  blob.Reshape({2});
  Blob<float> copy;
  CHECK_THROWS_WITH(copy.CopyFrom(blob), Contains("(InvalidArgument)"));
  copy.CopyFrom(blob, /*reshape=*/true);
  CHECK(Contents(copy) == Floats{0, 5});
  Floats own = {8, 9};
  blob.set_cpu_data(own.data());
  copy.ShareData(blob);
  CHECK(copy.cpu_data() == own.data());
  CHECK_THROWS_WITH(blob.shape(1), Contains("(OutOfRange)"));
  CHECK_THROWS_WITH(blob.Reshape({-1}), Contains("(InvalidArgument)"));
}

}  // namespace
