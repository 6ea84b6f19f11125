// Someone else's runtime, to which parts of a graph are handed as ONNX models.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "eval/datum.h"
#include "ir/model.h"
#include "pass_builder/job_settings.h"
#include "support/verdict.h"

namespace tenon {

struct Job;

// The name under which tenon itself runs the parts.
inline constexpr const char* kSimulatedEngine = "simulated";
// ONNX Runtime's CPU provider.
inline constexpr const char* kOnnxRuntimeEngine = "onnxruntime";

using EngineOptions = std::map<std::string, std::string>;
// It may remember what it has seen, so it serves one graph, and only until that is edited.
using NodeJudge = std::function<Verdict(const Node&)>;

struct CompileRequest {
  const Model& part;
  // With the number of threads worked out, and the part's own options among the engine's.
  JobSettings settings;
  // Whether the program runs nothing else, so that the engine's threads may spin between runs.
  bool runs_alone = false;
};

struct CompiledPart {
  struct Refusal {
    std::string node;
    std::string op;
  };

  std::function<std::vector<Datum>(std::span<const Datum>)> run;
  // Empty, or what the engine knows of each output.
  std::vector<Type> output_types = {};
  // The nodes that it handed back to ONNX Runtime's CPU provider.
  std::vector<Refusal> refusals = {};
};

class Engine {
 public:
  virtual ~Engine() = default;

  virtual const std::string& name() const = 0;
  // Throws Unavailable, which says what to install.
  virtual void Load(const JobSettings& settings) const = 0;
  // It says no to a node that the engine is known to fail on or to get wrong. The engine need not
  // be loaded.
  virtual NodeJudge MakeJudge() const = 0;
  virtual CompiledPart Compile(const CompileRequest& request) const = 0;

  // Whether Load succeeds.
  Verdict Loads(const JobSettings& settings) const;
};

// `name` is one of tenon's engines, one of ONNX Runtime's providers ("XnnpackExecutionProvider"),
// or the path of a plugin provider. Null for kSimulatedEngine. Throws NotFound.
std::shared_ptr<const Engine> EngineNamed(const std::string& name);

// What runs the parts of a job whose target is a profile: the engine that its settings name, or
// else the one that is named as the profile is, if that loads. Null if the device is simulated.
std::shared_ptr<const Engine> EngineOfProfile(const Job& job);

// Empty if the job's profile has no engine of its own, or if that loads.
std::string WhyOwnEngineIsMissing(const Job& job);

// Whether the job's target is a profile whose device is simulated.
bool IsSimulated(const Job& job);

}  // namespace tenon
