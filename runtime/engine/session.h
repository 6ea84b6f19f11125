// An ONNX model that ONNX Runtime has compiled. See onnx_runtime.h for which build is used.
//
//   const auto session = EngineSession::FromFile("model.onnx", {.optimizes = false, .threads = 1});
//   const std::vector<Datum> outputs = session.Run({{"x", x}});
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "eval/datum.h"
#include "ir/type.h"
#include "runtime/engine/provider.h"

namespace tenon {

struct EngineSessionOptions {
  // What it refuses runs on ONNX Runtime's CPU provider.
  Provider provider = {};
  // Whether ONNX Runtime may rewrite the graph.
  bool optimizes = true;
  // 0 for one per core.
  int threads = 0;
  // Whether its threads go on spinning once a run has ended, which suits a caller that has no
  // threads of its own.
  bool spins_between_runs = false;
  // Paths of libraries of custom operators.
  std::vector<std::string> op_libraries = {};
  // ONNX Runtime's configuration entries, such as "session.disable_prepacking".
  std::map<std::string, std::string> config = {};
  // Where to write the graph as ONNX Runtime has rewritten it; empty for nowhere.
  std::string rewritten_path = {};
};

// Cheap to copy, and thread-safe. Every failure is an Error: Unavailable for a missing library or
// provider, Unimplemented for a missing kernel, and otherwise InvalidArgument or External.
class EngineSession {
 public:
  // A node that the provider left to the CPU. Before 1.24, ONNX Runtime says only whether there
  // are any, and one entry with no name stands for them all.
  struct RefusedNode {
    std::string name;
    std::string op;
  };

  static EngineSession FromFile(const std::string& path, const EngineSessionOptions& options = {});
  // The bytes are not needed afterwards.
  static EngineSession FromBytes(std::string_view bytes, const EngineSessionOptions& options = {});

  // Without those that have a default, which may be fed all the same.
  const std::vector<std::string>& input_names() const;
  const std::vector<std::string>& output_names() const;
  const std::vector<RefusedNode>& refused_nodes() const;
  // Only the element types of tensors, since a file's sizes are hints.
  std::vector<Type> OutputTypes() const;

  // Gives every output, in order. An input that is None is left out. Tensors of numbers are not
  // copied either way, and no output lies in an input's bytes.
  std::vector<Datum> Run(const std::map<std::string, Datum>& inputs) const;
  std::vector<Datum> Run(std::span<const std::string> names, std::span<const Datum> inputs) const;

 private:
  struct State;
  explicit EngineSession(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

}  // namespace tenon
