// A job that a file describes. Usage: pipeline_file MODEL PIPELINE.json OUT.onnx
#include <tenon/tenon.h>

#include <cinttypes>
#include <cstdio>

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  tenon::Config config(argv[1]);
  config.LoadPipeline(argv[2]);
  const tenon::OptimizedModel result = tenon::Optimize(config);
  for (const tenon::PassRecord& pass : result.report().passes) {
    std::printf("%s: %" PRIu64 " rewrites\n", pass.name.c_str(), pass.rewrites);
  }
  result.Save(argv[3]);
  return 0;
} catch (const tenon::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
