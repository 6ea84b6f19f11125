// The only file that sees CLI11, which is slow to compile.
#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include "api/builtins.h"
#include "api/version.h"
#include "pass_builder/settings.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

// Adds groups of flags to one subcommand.
class Command {
 public:
  Command(CLI::App& app, Arguments& arguments, const std::string& name, const std::string& purpose)
      : app_(*app.add_subcommand(name, purpose)), a_(arguments) {
    app_.add_flag("--json", a_.json, "Print the result as JSON");
    app_.add_flag("-q,--quiet", a_.quiet, "Print nothing but errors");
    app_.add_flag("-v,--verbose", a_.verbose, "Log each stage and pass");
  }

  CLI::App* operator->() { return &app_; }

  Command& Model(const std::string& name = "MODEL") {
    app_.add_option(name, a_.model,
                    "An .onnx or .onnxtxt file, a Paddle program or its folder, a Caffe .prototxt, "
                    "or a folder that `partition` wrote")
        ->required();
    return Settings(SettingGroup::kModel, "Options");
  }

  Command& Output(const std::string& what, bool required = true) {
    app_.add_option("-o,--output", a_.output, what)->required(required);
    return *this;
  }

  Command& Pipeline() {
    const std::string group = "Pipeline";
    app_.add_option(
            "--target", a_.target,
            Join(Builtins()->TargetNames()) + ", a plugin's target, or the path of a profile")
        ->group(group);
    app_.add_option("--pipeline", a_.pipeline, "A pipeline file; flags apply on top of it")
        ->group(group);
    CLI::Option* passes =
        List("--passes", a_.passes, "Run these IR passes in place of the target's", group);
    List("--skip", a_.skip, "Leave out these passes", group);
    app_.add_flag("--no-passes", a_.no_passes, "Run no IR passes")->excludes(passes)->group(group);
    return Settings(SettingGroup::kPipeline, group).Surgery();
  }

  Command& Compiler() { return Settings(SettingGroup::kCompiler, "Compiler"); }

  Command& Surgery() { return Settings(SettingGroup::kSurgery, "Surgery"); }

  Command& Data() {
    app_.add_option("--data", a_.data, "Inputs (.npz), keyed by name")->allow_extra_args(false);
    return *this;
  }

  Command& Tolerances() { return Settings(SettingGroup::kComparison, "Verification"); }

  Command& Verification() {
    return Settings(SettingGroup::kVerification, "Verification").Tolerances();
  }

  Command& Checks() {
    app_.add_option("--report", a_.report, "Write what each pass did, as .json or .html");
    return Verification();
  }

 private:
  Command& Settings(SettingGroup group, const std::string& title) {
    // CLI11 compares each new flag with all the others, which would take most of a small job's
    // time.
    if (app_.get_name() != a_.command) return *this;
    for (const Setting& setting : AllSettings()) {
      if (setting.group == group) Add(setting)->group(title);
    }
    return *this;
  }

  // What a pair's value may be is left to the job, which knows the tensor.
  CLI::Option* Add(const Setting& setting) {
    const auto keep = [&a = a_, &setting](const std::vector<std::string>& values) {
      a.settings[setting.key] = values;
    };
    const std::string flag = FlagFor(setting.key);
    if (setting.form == FlagForm::kSwitch)
      return app_.add_flag_callback(flag, [=] { keep({"true"}); }, setting.doc);
    CLI::Option* option =
        app_.add_option_function<std::vector<std::string>>(flag, keep, setting.doc)
            ->allow_extra_args(false)
            ->type_name(setting.example);
    if (setting.form == FlagForm::kList) return option->delimiter(',');
    if (setting.form == FlagForm::kPairs) {
      return option->check([&setting](const std::string& text) {
        return text.find('=') == std::string::npos ? "expected " + setting.example : "";
      });
    }
    return option->expected(1)
        ->multi_option_policy(CLI::MultiOptionPolicy::Throw)
        ->check([&setting, flag](const std::string& text) -> std::string {
          try {
            JobSettings trial;
            setting.parse({text}, trial);
            return "";
          } catch (const Error& error) {
            return error.summary().substr(flag.size() + 2);  // CLI11 names the flag itself.
          }
        });
  }

  CLI::Option* List(const std::string& flag, std::vector<std::string>& values,
                    const std::string& purpose, const std::string& group) {
    return app_.add_option(flag, values, purpose)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("A,B")
        ->group(group);
  }

  CLI::App& app_;
  Arguments& a_;
};

Error Explain(const CLI::ParseError& error, CLI::App& app, const std::string& first_word) {
  const bool has_command = !app.get_subcommands().empty();
  if (has_command || first_word.empty() || first_word.starts_with('-')) {
    return InvalidArgument("{}", error.what())
        .WithHint(Format("See `tenon {}--help`.", has_command ? first_word + " " : ""));
  }
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return InvalidArgument("there is no command '{}'", first_word)
      .WithHint(DidYouMean(first_word, names));
}

}  // namespace

std::optional<Arguments> ParseArguments(int argc, char** argv, int& status) {
  Arguments a;
  a.command = argc > 1 ? argv[1] : "";
  CLI::App app("Optimizes, runs and explains neural-network models.", "tenon");
  app.require_subcommand(1);
  app.set_version_flag("--version", "tenon " TENON_VERSION);
  const auto command = [&](const char* name, const char* purpose) {
    return Command(app, a, name, purpose);
  };

  command("opt", "Optimize a model, and write it as ONNX")
      .Model()
      .Output("The .onnx or .onnxtxt file to write")
      .Pipeline()
      .Data()
      .Checks();
  command("run", "Optimize a model and run it")
      .Model()
      .Output("The .npz file to write", false)
      .Pipeline()
      .Data()
      .Checks();
  command("bench", "Time a model, whole and by kernel")
      .Model()
      .Output("An .npz file for the outputs of a run after the timed ones", false)
      .Pipeline()
      .Data()
      .Checks()
      ->add_option("--runs", a.runs,
                   "How many runs to time; by default, as many as fill two seconds")
      ->check(CLI::PositiveNumber);
  command("passes", "List the IR passes and analysis passes that these flags select")
      .Pipeline()
      ->add_flag("--all", a.all, "Describe every pass");
  command("print",
          "Show the graph as text: as read, or after the passes if a pipeline flag is given")
      .Model()
      .Pipeline();
  command("viz", "Draw the graph: as read, or after the passes if a pipeline flag is given")
      .Model()
      .Output("A .dot, .svg, .png or .html file")
      .Pipeline()
      ->add_flag("--all", a.all, "Draw every repeated layer, and not only the first");

  Command explain =
      command("explain", "Say where passes fired, and which condition stopped each other match")
          .Model()
          .Pipeline();
  explain->add_option("--pass", a.only_pass, "Only this pass");
  explain->add_option("--node", a.only_node, "Only this node");
  command("bisect", "Find the first rewrite that changes the outputs")
      .Model()
      .Output("A folder for a small model and pipeline that reproduce it", false)
      .Pipeline()
      .Data()
      .Tolerances()
      ->add_option("--check", a.check, "A command that tests each model; {} stands for its path");
  Command reduce = command("reduce", "Shrink a model for as long as a command fails on it")
                       .Model()
                       .Output("The .onnx file to write")
                       .Data();
  reduce->add_option("--check", a.check, "The command that fails; {} stands for a model's path")
      ->required();
  reduce->add_option("--match", a.match, "A regular expression for what the failure prints");
  reduce->add_option("--timeout", a.timeout, "Seconds after which the command counts as hung")
      ->check(CLI::PositiveNumber);
  reduce->add_flag("--replace-weights", a.replace_weights, "Put random numbers in the weights");
  command("info", "Show a model's interface, operators, weights and cost").Model().Surgery();
  command("check", "Say which nodes of the model, as read, a target supports").Model().Pipeline();
  command("partition", "Legalise a model and split it into subgraphs for the device and the host")
      .Model()
      .Output("The folder for the subgraphs and manifest.json")
      .Pipeline()
      .Compiler()
      .Data()
      .Checks();
  command("diff", "Compare two models' interface, structure and weights")
      .Model("A")
      ->add_option("B", a.other_model)
      ->required();
  command("compare", "Compare two models' values, tensor by tensor")
      .Model("A")
      .Surgery()
      .Data()
      .Tolerances()
      ->add_option("B", a.other_model)
      ->required();
  Command test = command("test", "Run each model and pipeline in a folder against its stored graph")
                     .Verification();
  test->add_option("DIR", a.model)->required();
  test->add_flag("--update", a.update, "Store the graphs as they are now");
  test->add_option("--case", a.only_cases, "Only this case or folder; * and ? are wildcards")
      ->allow_extra_args(false);
  test->add_option("--junit", a.report, "Write the results to this file, as JUnit XML");
  Command rules = command("test-rules", "Try rules on graphs that are built from their patterns");
  rules->add_option("--pipeline", a.pipeline, "A pipeline file, with rules or plugins");
  rules->add_option("--pass", a.only_pass,
                    "Only this pass, from the file, a plugin or tenon itself");
  rules->add_option("--target", a.target, "The target for which the rules' conditions are checked");
  rules->add_option("--instances", a.runs, "How many graphs to try for each rule; 400 by default")
      ->check(CLI::PositiveNumber);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    status = app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "{}\n", Explain(error, app, a.command).what());
    status = kBadCommandLine;
    return std::nullopt;
  }
  return a;
}

}  // namespace tenon::cli
