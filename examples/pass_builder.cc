// Every method of PassBuilder in turn. Usage: pass_builder MODEL OUT_DIR
#include <tenon/tenon.h>

#include <cstdio>
#include <string>

namespace {

void Show(const char* call, const tenon::PassBuilder& builder) {
  std::printf("%s\n%s", call, builder.DebugString().c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  tenon::Config config(argv[1]);
  tenon::PassBuilder& builder = *config.pass_builder();
  std::printf("The default list starts with %s\n", builder.AllPasses().front().c_str());

  builder.ClearPasses();
  Show("ClearPasses", builder);
  builder.SetPasses({"constant_folding_pass", "fc_fuse_pass"});
  Show("SetPasses", builder);
  builder.AppendPass("conv_bn_fuse_pass");
  Show("AppendPass", builder);
  builder.InsertPass(0, "simplify_with_basic_ops_pass");
  Show("InsertPass", builder);
  builder.DeletePass(builder.GetPassIndex("constant_folding_pass"));
  Show("DeletePass, by index", builder);
  builder.DeletePass("fc_fuse_pass");
  Show("DeletePass, by name", builder);
  for (const std::string& name : builder.GetAllDeletedPasses())
    std::printf("Deleted by name: %s\n", name.c_str());
  builder.TurnOnDebug();
  Show("TurnOnDebug", builder);

  builder.AppendAnalysisPass("op_stats_pass");
  std::printf("AppendAnalysisPass\n");
  for (const std::string& name : builder.AnalysisPasses()) std::printf("  - %s\n", name.c_str());

  config.SetDebugDir(argv[2]);
  tenon::Optimize(config).Save(std::string(argv[2]) + "/small.onnx");
  return 0;
} catch (const tenon::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
