// shrink MODEL OUT.onnx: optimizes a model.
#include <tenon/tenon.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: shrink MODEL OUT.onnx\n";
    return 2;
  }
  try {
    const tenon::OptimizedModel small = tenon::Optimize(tenon::Config(argv[1]));
    small.Save(argv[2]);
    std::cout << small.report().nodes_before << " nodes became " << small.report().nodes_after
              << '\n';
  } catch (const tenon::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
