#include "formats/paddle/import.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>

#include <utility>

#include "formats/paddle/translator.h"
#include "formats/paddle/weights.h"
#include "support/files.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;
namespace paths = llvm::sys::path;

std::string WithExtension(const std::string& path, const char* extension) {
  return path.substr(0, path.size() - paths::extension(path).size()) + extension;
}

// A folder may hold other JSON files, such as a tokenizer's.
bool IsPirFile(const std::string& path) {
  if (!path.ends_with(".json")) return false;
  if (fs::exists(WithExtension(path, ".pdiparams"))) return true;
  constexpr size_t kHeadBytes = 80;
  const auto head = llvm::MemoryBuffer::getFileSlice(path, kHeadBytes, 0);
  return head && (*head)->getBuffer().contains("\"base_code\"");
}

std::string ProgramIn(const std::string& folder) {
  std::set<std::string> found;
  std::error_code code;
  for (fs::directory_iterator entry(folder, code), end; !code && entry != end;
       entry.increment(code)) {
    const std::string& path = entry->path();
    if (!paths::filename(path).starts_with(".") && IsPaddleProgram(path)) found.insert(path);
  }
  if (code) throw FileError(code, "list", folder);
  // One model may be there in both formats.
  std::vector<std::string> programs;
  for (const std::string& path : found) {
    if (path.ends_with(".pdmodel") && found.contains(WithExtension(path, ".json"))) continue;
    programs.push_back(path);
  }
  if (programs.empty()) {
    throw NotFound("the folder '{}' holds no Paddle program", folder)
        .WithHint(
            "A program is named __model__, NAME.pdmodel or NAME.json. For Caffe or ONNX, name the "
            "file itself.");
  }
  if (programs.size() > 1) {
    throw InvalidArgument("the folder '{}' holds several Paddle programs", folder)
        .WithHint(Format("Name one of {}.", Join(programs)));
  }
  return programs.front();
}

// A combined file, which may be missing, or a folder with a file for each variable.
std::string WeightsBeside(const std::string& program) {
  if (paths::has_extension(program)) return WithExtension(program, ".pdiparams");
  const std::string folder =
      paths::has_parent_path(program) ? paths::parent_path(program).str() : ".";
  for (const char* name : {"__params__", "params"}) {
    if (std::string path = Format("{}/{}", folder, name); fs::is_regular_file(path)) return path;
  }
  return folder;
}

paddle::Program ReadProgram(std::string_view bytes) {
  if (bytes.empty()) throw InvalidArgument("it is empty");
  llvm::StringRef text = bytes;
  text.consume_front("\xEF\xBB\xBF");
  // A ProgramDesc starts with the byte of a line feed, and the length after it may read as "{".
  const bool is_json =
      text.ltrim().starts_with("{") && (bytes[0] != '\n' || text.contains("pir\""));
  paddle::Program program = is_json ? paddle::ReadPir(text) : paddle::ReadProgramDesc(bytes);
  paddle::CheckSupported(program);
  return program;
}

paddle::Weights ReadWeights(const paddle::Program& program, const std::string& program_path,
                            const ImportOptions& options) {
  const bool given = !options.weights.empty();
  const std::string path = given ? options.weights : WeightsBeside(program_path);
  if (fs::is_directory(path)) return ReadSeparateWeights(program, path, options.needs_weights);
  if (!given && !fs::exists(path)) {
    if (program.weights.empty() || !options.needs_weights) return {};
    throw NotFound("{} is missing, as there is no file '{}'",
                   DescribeWeight(program, *program.weights.begin()), path)
        .WithHint("Name the parameter file with --weights.");
  }
  const MappedFile file = MapFile(path);
  try {
    return ReadCombinedWeights(program, file.text());
  } catch (const Error& error) {
    throw error.At(Format("in '{}'", path));
  }
}

}  // namespace

bool IsPaddleProgram(const std::string& path) {
  const llvm::StringRef name = paths::filename(path);
  return fs::is_regular_file(path) &&
         (name == "__model__" || name == "model" || name.ends_with(".pdmodel") || IsPirFile(path));
}

ModelSource OpenPaddle(const std::string& path, const ImportOptions& options,
                       std::shared_ptr<const OpRegistry> ops) {
  const std::string program_path = fs::is_directory(path) ? ProgramIn(path) : path;
  const MappedFile file = MapFile(program_path);
  const std::string place = Format("cannot read '{}'", program_path);
  try {
    const auto program = std::make_shared<const paddle::Program>(ReadProgram(file.text()));
    const auto weights =
        std::make_shared<const paddle::Weights>(ReadWeights(*program, program_path, options));
    return [program, weights, place, ops = std::move(ops)](const ImportOptions& request) {
      try {
        return Translate(*program, *weights, request.shapes, ops);
      } catch (const Error& error) {
        throw error.At(place);
      }
    };
  } catch (const Error& error) {
    throw error.At(place);
  }
}

std::unique_ptr<Model> ImportPaddleBytes(std::string_view program_bytes,
                                         std::string_view parameters, const ImportOptions& options,
                                         std::shared_ptr<const OpRegistry> ops) {
  try {
    RefuseLfsPointer(program_bytes);
    RefuseLfsPointer(parameters);
    const paddle::Program program = ReadProgram(program_bytes);
    const bool without = parameters.empty() && !options.needs_weights;
    return Translate(program,
                     without ? paddle::Weights() : ReadCombinedWeights(program, parameters),
                     options.shapes, std::move(ops));
  } catch (const Error& error) {
    throw error.At("cannot read the model");
  }
}

}  // namespace tenon
