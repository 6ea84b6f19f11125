// IR passes: what one is, and what it is given.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "eval/runner.h"
#include "pass_manager/options.h"
#include "pass_manager/report.h"
#include "rewrite/rule.h"
#include "support/logger.h"

namespace tenon {

// What every pass of one job shares.
struct PassEnvironment {
  Target target;
  std::shared_ptr<const Evaluator> evaluator;
  ModelRunner runner = {};
  Logger logger = {};
  // Where graph_viz_pass writes; empty for the working folder.
  std::string debug_dir = {};
  // Null if the job has no calibration data.
  std::shared_ptr<Calibration> calibration = {};
  // Source names of the nodes that partitioning must leave on the host.
  std::vector<std::string> host_nodes = {};

  Facts FactsOf(const Model& model) const { return Facts(model, calibration, runner); }
};

// The entry that ran before this one.
struct PreviousPass {
  // "origin" if there is none.
  std::string name = "origin";
  // Nodes that it made have this id or a larger one.
  uint64_t first_node_id = UINT64_MAX;
};

class PassContext {
 public:
  using MissHandler = std::function<void(const Node&, const std::string&, const std::string&)>;

  PassContext(Rewriter& rewriter, Facts& facts, const PassEnvironment& environment,
              const Options& options, const PreviousPass& previous, size_t occurrence,
              MissHandler on_miss, PassRecord& record);

  const Model& model() const { return rewriter_.model(); }
  Rewriter& rewriter() const { return rewriter_; }
  // The user's, over the pass's defaults.
  const Options& options() const { return options_; }
  const PassEnvironment& environment() const { return environment_; }
  const Target& target() const { return environment_.target; }
  const Evaluator& evaluator() const { return *environment_.evaluator; }
  const Logger& logger() const { return environment_.logger; }
  const PreviousPass& previous() const { return previous_; }
  // How many times this pass has already run in this job.
  size_t occurrence() const { return occurrence_; }
  // Where a pass that lowers precision lists its layers and errors.
  PassRecord& record() const { return record_; }

  // A fact about the model as it stands, which passes share. See facts/facts.h.
  template <typename Fact>
  Fact& Get() const {
    return facts_.Get<Fact>();
  }

  void ApplyRules(const Rules& rules) const;
  // For a pass that is not made of rules: returns whether `verdict` holds, and records a near miss
  // at `node` if it does not.
  bool Require(const Node& node, const std::string& condition, const Verdict& verdict) const;

 private:
  Rewriter& rewriter_;
  Facts& facts_;
  const PassEnvironment& environment_;
  const Options& options_;
  const PreviousPass& previous_;
  size_t occurrence_;
  MissHandler on_miss_;
  PassRecord& record_;
};

// An IR pass: a name, its documentation, and either rules or a function.
//
//   PassDef("relu_chain_pass", "Drops a Relu of a Relu.")
//       .Example("Relu(Relu(x))", "Relu(x)")
//       .Applies({ReluOfRelu()});
class PassDef {
 public:
  struct OptionSpec {
    std::string name;
    OptionValue default_value;
    std::string doc;
  };

  PassDef(std::string name, std::string purpose);
  PassDef(const PassDef& other);
  PassDef(PassDef&& other) noexcept;
  PassDef& operator=(const PassDef& other);
  PassDef& operator=(PassDef&& other) noexcept;
  ~PassDef();

  PassDef& Example(std::string before, std::string after);
  PassDef& Option(std::string name, OptionValue default_value, std::string doc);
  PassDef& Applies(Rules rules);
  // For rules that depend on the options.
  PassDef& Applies(std::function<Rules(const Options&)> make_rules);
  // `conditions` names all that the function passes to PassContext::Require.
  PassDef& Runs(Numerics numerics, std::vector<std::string> conditions,
                std::function<void(PassContext&)> run);

  const std::string& name() const { return name_; }
  const std::string& purpose() const { return purpose_; }
  const std::string& before() const { return before_; }
  const std::string& after() const { return after_; }
  const std::vector<OptionSpec>& option_specs() const { return option_specs_; }
  // Then what it does depends on the graph and its options alone.
  bool IsMadeOfRules() const { return !run_; }
  // Those that it `Applies`, under its default options.
  Rules DefaultRules() const;
  // The loosest of its parts'.
  Numerics numerics() const;
  std::vector<std::string> ConditionNames() const;

  // `given` over the defaults. Throws NotFound for an unknown option, with the nearest name, and
  // InvalidArgument for a value of the wrong kind.
  Options ResolveOptions(const Options& given) const;
  // Applies the rules, if any, then runs the function, if any.
  void Run(PassContext& context) const;

 private:
  std::string name_;
  std::string purpose_;
  std::string before_;
  std::string after_;
  std::vector<OptionSpec> option_specs_;
  std::function<Rules(const Options&)> make_rules_;
  std::function<void(PassContext&)> run_;
  Numerics run_numerics_ = Numerics::kExact;
  std::vector<std::string> run_conditions_;
};

}  // namespace tenon
