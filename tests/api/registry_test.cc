#include <tenon/target.h>
#include <tenon/tenon.h>

#include "support/files.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

// Its model is y = Neg(x), which no file holds: an importer of its own makes it.
struct Fixture {
  Fixture() {
    config.logger().SetLevel(LogLevel::kOff);
    config.Extend([](Registry& registry) {
      registry.AddImporter({[](const Job& job) { return job.model_path.ends_with(".toy"); },
                            [](const Job& job) {
                              auto model = std::make_unique<Model>(job.registry->ops());
                              GraphBuilder builder(model->graph());
                              Value* x =
                                  builder.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{2}));
                              builder.SetOutputs({builder.Emit("Neg", {x})}, {Port{"y"}});
                              return model;
                            }});
    });
  }

  // The list is then one pass for each function.
  void List(const std::vector<std::function<void(PassContext&)>>& passes) {
    config.pass_builder()->ClearPasses();
    for (size_t i = 0; i < passes.size(); ++i) {
      const PassDef pass =
          PassDef("pass" + std::to_string(i), "").Runs(Numerics::kExact, {}, passes[i]);
      config.Extend([=](Registry& registry) { registry.AddPass(pass); });
      config.pass_builder()->AppendPass(pass.name());
    }
  }

  std::vector<double> Run() const {
    return CreatePredictor(config)->Run({{"x", F32({2}, {1, -2})}}).at("y").ToDoubles();
  }

  Config config{"model.toy"};
};

void ReplaceFirstBy(const char* op, PassContext& context) {
  Node& node = *context.model().graph().first();
  context.rewriter().Replace(node,
                             [&] { return Values{context.rewriter().Emit(op, node.inputs())}; });
}

template <bool kOutlasts>
struct FirstOperator {
  static constexpr bool kOutlastsRewrites = kOutlasts;
  explicit FirstOperator(const Model& model) : id(model.graph().first()->op().id) { ++computed; }

  static inline int computed = 0;
  std::string id;
};

TEST_CASE_FIXTURE(Fixture, "an importer reads a format of its own") {
  CHECK(Run() == std::vector<double>{-1, 2});
}

TEST_CASE("Transposes move across an operator that says how it treats its axes") {
  const auto transposes_left = [](AxisRole role) {
    const TempDir dir;
    WriteFile(dir / "m.onnxtxt", R"(<ir_version: 8, opset_import: ["": 17, "my": 1]>
      g (float[2,3] x) => (float[2,3] y) {
        t = Transpose<perm = [1, 0]>(x)  n = my.Norm<axis = 0>(t)  y = Transpose<perm = [1, 0]>(n) })");
    Config config(dir / "m.onnxtxt");
    config.Extend([=](Registry& registry) {
      registry.AddOperator("my.Norm")
          .RequiredAttr("axis", Attribute::Kind::kInt)
          .Types(SameAsInput)
          .Implements(role);
    });
    return Optimize(config).WrittenOperators()["Transpose"];
  };
  CHECK(transposes_left(AxisRole::kOther) == 2);
  CHECK(transposes_left(AxisRole::kNormalizesAxis) == 0);
}

TEST_CASE_FIXTURE(Fixture, "passes share a fact until the model changes") {
  using Fact = FirstOperator<false>;
  std::string seen;
  const auto ask = [&](PassContext& context) { seen += context.Get<Fact>().id; };
  List({ask, ask, [&](PassContext& context) {
          ReplaceFirstBy("Abs", context);
          ask(context);
        }});
  Optimize(config);
  CHECK(seen == "NegNegAbs");
  CHECK(Fact::computed == 2);
}

TEST_CASE_FIXTURE(Fixture, "a fact that outlasts rewrites is dropped when the pass ends") {
  std::string seen;
  const auto ask = [&](PassContext& context) { seen += context.Get<FirstOperator<true>>().id; };
  List({[&](PassContext& context) {
          ask(context);
          ReplaceFirstBy("Abs", context);
          ask(context);
        },
        ask});
  Optimize(config);
  CHECK(seen == "NegNegAbs");
}

TEST_CASE_FIXTURE(Fixture, "on the CPU a user's kernel runs in place of the decomposition") {
  int calls = 0;
  config.Extend([&](Registry& registry) {
    registry.AddOperator("my.Neg")
        .Types(SameAsInput)
        .Decomposes([](GraphBuilder& builder, const Node& node) {
          return Values{builder.Emit("Neg", node.inputs())};
        });
    registry.AddKernel("my.Neg", [&](KernelContext& context) {
      ++calls;
      context.SetDoubles(0, {-context.In(0).DoubleAt(0), -context.In(0).DoubleAt(1)});
    });
  });
  List({[](PassContext& context) { ReplaceFirstBy("my.Neg", context); }});
  CHECK(Run() == std::vector<double>{-1, 2});
  CHECK(calls == 1);
}

TEST_CASE("a plugin's definition of one of ONNX Runtime's operators replaces tenon's") {
  for (const char* op : {"Gelu", "GroupQueryAttention", "MatMulNBits"}) {
    INFO(op);
    const TempDir dir;
    WriteFile(dir / "m.onnxtxt",
              Format(R"(<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
                g (float[2] x) => (float[2] y) {{ y = com.microsoft.{}(x, x, x) }})",
                     op));
    const std::string id = Format("com.microsoft.{}", op);
    Config config(dir / "m.onnxtxt");
    config.Extend([&](Registry& registry) {
      registry.AddOperator(id)
          .Inputs(3)
          .Types(SameAsInput)
          .Decomposes([](GraphBuilder& builder, const Node& node) {
            return Values{builder.Emit("Sum", node.inputs())};
          });
      registry.AddKernel(id, [](KernelContext& context) { context.SetDoubles(0, {7, 8}); });
      CHECK_ERROR(registry.AddOperator(id), "is defined twice");
    });
    CHECK(Optimize(config).WrittenOperators()[id] == 1);
    CHECK(CreatePredictor(config)->Run({{"x", F32({2}, {1, -2})}}).at("y").ToDoubles() ==
          std::vector<double>{7, 8});
  }
}

TEST_CASE_FIXTURE(Fixture, "a target brings its list, its stages and its properties") {
  struct Cores {
    int count;
  };
  int cores = 0;
  config.Extend([&](Registry& registry) {
    registry.AddPass(
        PassDef("count_pass", "").Runs(Numerics::kExact, {}, [&](PassContext& context) {
          cores = context.target().properties.Find<Cores>()->count;
        }));
    registry.AddTarget(
        TargetDef("toy").Passes({{"count_pass"}}).Stage("op_stats_pass").With(Cores{4}));
  });
  config.SetTarget("toy");
  CHECK(config.pass_builder()->AllPasses() == std::vector<std::string>{"count_pass"});
  CHECK(config.pass_builder()->AnalysisPasses().at(3) == "op_stats_pass");
  Optimize(config);
  CHECK(cores == 4);
  config.SetTarget("cpu");
  CHECK(config.pass_builder()->AnalysisPasses().size() == 4);
}

TEST_CASE_FIXTURE(Fixture, "a target needs a name of its own and a host that is not itself") {
  config.Extend([](Registry& registry) { registry.AddTarget(TargetDef("loop").Host("loop")); });
  config.SetTarget("loop");
  CHECK_ERROR(Optimize(config), "is its own host");
  config.Extend([](Registry& registry) { registry.AddTarget(TargetDef("cuda")); });
  CHECK_ERROR(Optimize(config), "there is already a target 'cuda'");
}

}  // namespace
}  // namespace tenon::testing
