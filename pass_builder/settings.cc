#include "pass_builder/settings.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>

#include "pass_builder/setting_kinds.h"

namespace tenon {
namespace setting_kinds {
namespace {

std::vector<Setting> Table() {
  using enum SettingGroup;
  return {
      Row("inputs", kSurgery, &Surgery::inputs, Names(), "A,B",
          "Cut the graph: these tensors become its inputs"),
      Row("outputs", kSurgery, &Surgery::outputs, Names(), "A,B",
          "Cut the graph: these tensors become its outputs"),
      Row("shape", kSurgery, &Surgery::shapes, ByName<Sizes>(), "NAME=batch,3,224,224",
          "Set an input's shape: a number fixes a dimension, and a name makes it dynamic"),
      Row("batch_axis", kSurgery, &Surgery::batch_axes, ByName<AxisOrNone>(), "NAME=AXIS|none",
          "Say which axis of an input or output is the batch"),
      Row("dim", kSurgery, &Surgery::dims, ByName<Whole>{{"a size", 0}}, "SYMBOL=N",
          "Fix every input dimension that has this name"),
      Row("type", kSurgery, &Surgery::types, ByName<ElementType>(), "NAME=int32",
          "Change an input's or output's element type"),
      Row("const", kSurgery, &Surgery::constants, ByName<TensorText>(), "NAME=VALUE",
          "Make an input a constant: 1.5, true, 1,2,3 or FILE.npy"),
      Row("const_defaults", kSurgery, &Surgery::constant_defaults, Switch(), "",
          "Make constants of the inputs that have initializers"),
      Row("rename", kSurgery, &Surgery::renames, ByName<Text>(), "OLD=NEW",
          "Rename an input or output"),
      Row("opset", kPipeline, &JobSettings::opset, Whole("an opset", 1, 1000), "N",
          "Write the model at this opset"),
      Row("external_data", kPipeline, &JobSettings::external_data, Switch(), "",
          "Write weights to a file beside the model"),
      Row("precision", kPipeline, &JobSettings::precision,
          Choice({"fp32", "tf32", "fp16", "bf16", "int8", "int8_dynamic", "int4"}), "TYPE",
          "Compute in fp32, tf32, fp16, bf16, int8, int8_dynamic or int4, where that is safe"),
      Row("max_error", kPipeline, &JobSettings::max_error, Amount(), "E",
          "Keep enough layers in float32 that no output's relative L2 error exceeds this"),
      Row("calibration", kPipeline, &JobSettings::calibration, Path(), "PATH",
          "Typical inputs (an .npz file or a folder of them), for --precision and accelerators"),
      Row("weights", kModel, &JobSettings::weights, Path(), "FILE",
          "The .caffemodel or Paddle parameter file, if its name does not follow from the model's"),
      Row("device", kPipeline, &JobSettings::device, Whole("a number", 0, 1024), "N",
          "Which of the target's devices to run on"),
      Row("host", kPipeline, &JobSettings::host_nodes, Names(), "A,B",
          "Keep these nodes off the device"),
      Row("compiler", kCompiler, &JobSettings::compiler, Text(), "CMD",
          "Compile each device subgraph with this command: {} is its input, {out} its output"),
      Row("compiler_timeout", kCompiler, &JobSettings::compiler_timeout,
          Whole("a number of seconds", 1, 1000000), "SECONDS",
          "How long one run of the compiler may take; an hour by default"),
      Row("engine", kPipeline, &JobSettings::engine, Text(), "NAME",
          "What runs the device subgraphs: simulated, an engine, or a provider's name or path"),
      Row("engine_option", kPipeline, &JobSettings::engine_options, ByName<Scalar>(), "NAME=VALUE",
          "An option of the engine, by the engine's own name for it"),
      Row("engine_cache", kPipeline, &JobSettings::engine_cache, Path(), "FOLDER",
          "Keep what the engine compiles in this folder"),
      Row("op_library", kPipeline, &JobSettings::op_libraries, Paths(), "A.so,B.so",
          "Libraries of custom operators, which ONNX Runtime runs"),
      Row("threads", kSurgery, &JobSettings::threads, Whole("a number", 0, 1024), "N",
          "How many threads to run on; 0, the default, for one per core"),
      Row("verify", kVerification, &JobSettings::verify, Switch(), "",
          "Compare the outputs with those of the original model"),
      Row("verify_each", kVerification, &JobSettings::verify_each, Switch(), "",
          "Also compare the outputs after each pass"),
      Row("judge", kComparison, &JobSettings::judge, Choice({"onnxruntime", "tenon"}),
          "onnxruntime|tenon",
          "The reference runtime; by default ONNX Runtime, if it is installed"),
      Row("atol", kComparison, &JobSettings::atol, Amount(), "X",
          "Absolute tolerance per element, in place of the measured one"),
      Row("rtol", kComparison, &JobSettings::rtol, Amount(), "X",
          "Relative tolerance per element, in place of the measured one"),
      Row("crash_dir", kPipeline, &JobSettings::crash_dir, Path(), "FOLDER",
          "If a pass crashes, leave a reproducer under this folder; /dev/null for none"),
      Row("debug", kPipeline, &JobSettings::debug_dir, Path(), "FOLDER",
          "Draw the graph after each pass, into this folder"),
  };
}

}  // namespace
}  // namespace setting_kinds

const std::vector<Setting>& AllSettings() {
  static const std::vector<Setting> kSettings = setting_kinds::Table();
  return kSettings;
}

std::string FlagFor(std::string key) {
  std::ranges::replace(key, '_', '-');
  return "--" + key;
}

std::string ResolvePath(const std::string& written, const std::string& folder) {
  llvm::SmallString<256> path(llvm::sys::path::is_absolute(written) ? "" : folder);
  llvm::sys::path::append(path, written);
  (void)llvm::sys::fs::make_absolute(path);
  llvm::sys::path::remove_dots(path);
  return std::string(path);
}

}  // namespace tenon
