// The only file that sees CLI11, which is slow to compile.
#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include "api/version.h"
#include "support/errors.h"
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
    app_.add_option(
            name, a_.model,
            "An .onnx or .onnxtxt file, a Paddle program or its folder, or a Caffe .prototxt")
        ->required();
    app_.add_option(
        "--weights", a_.weights,
        "The .caffemodel or Paddle parameter file, if its name does not follow from the model's");
    return *this;
  }

  Command& Output(const std::string& what, bool required = true) {
    app_.add_option("-o,--output", a_.output, what)->required(required);
    return *this;
  }

  Command& Pipeline() {
    const std::string group = "Pipeline";
    app_.add_option(
            "--target", a_.target,
            "onnx, cpu, reference, cuda, opencl, or an accelerator's profile by name or path")
        ->group(group);
    app_.add_option("--pipeline", a_.pipeline, "A pipeline file; flags apply on top of it")
        ->group(group);
    CLI::Option* passes = List("--passes", a_.passes, "Replace the IR list", group);
    List("--skip", a_.skip, "Delete these passes", group);
    app_.add_flag("--no-passes", a_.no_passes, "Empty the IR list")->excludes(passes)->group(group);
    app_.add_option("--debug", a_.debug, "Draw the graph after each pass, into this folder")
        ->group(group);
    app_.add_option("--precision", a_.precision, "Compute in this type where it is safe")
        ->check(CLI::IsMember({"fp32", "fp16", "bf16"}))
        ->group(group);
    app_.add_option("--calibration", a_.calibration,
                    "Typical inputs (.npz), for --precision and for accelerators' ranges")
        ->group(group);
    List("--host", a_.host_nodes, "Keep these nodes off the device", group);
    app_.add_option("--device", a_.device, "Which GPU to run on")
        ->check(CLI::Range(0, 1024))
        ->group(group);
    app_.add_option("--opset", a_.opset, "Write this opset")
        ->check(CLI::Range(1, 1000))
        ->group(group);
    app_.add_flag("--external-data", a_.external_data, "Write weights to a file beside the model")
        ->group(group);
    return Surgery();
  }

  Command& Surgery() {
    const std::string group = "Surgery";
    List("--inputs", a_.inputs, "Cut the graph at these tensors", group);
    List("--outputs", a_.outputs, "Return these tensors", group);
    Pairs("--shape", a_.shapes, "NAME=batch,3,224,224", "Fix or free an input's sizes");
    Pairs("--batch-axis", a_.batch_axes, "NAME=AXIS|none",
          "Say which axis of an input or output lists its samples");
    Pairs("--dim", a_.dims, "SYMBOL=N", "Bind a symbol everywhere");
    Pairs("--rename", a_.renames, "OLD=NEW", "Rename an input or output");
    Pairs("--type", a_.types, "NAME=int32", "Change an input's or output's element type");
    Pairs("--const", a_.constants, "NAME=VALUE",
          "Make an input a constant: 1.5, true, 1,2,3 or FILE.npy");
    app_.add_flag("--const-defaults", a_.constant_defaults,
                  "Make constants of the inputs that have initializers")
        ->group(group);
    return Threads();
  }

  Command& Data() {
    app_.add_option("--data", a_.data, "Inputs (.npz), keyed by name")->allow_extra_args(false);
    return *this;
  }

  Command& Tolerances() {
    app_.add_option("--atol", a_.atol, "Absolute tolerance per element")
        ->check(CLI::NonNegativeNumber);
    app_.add_option("--rtol", a_.rtol, "Relative tolerance per element")
        ->check(CLI::NonNegativeNumber);
    return *this;
  }

  Command& Checks() {
    app_.add_flag("--verify", a_.verify, "Compare the outputs with the original's");
    app_.add_flag("--verify-each", a_.verify_each, "Compare them after each pass");
    app_.add_option("--report", a_.report, "Write what each pass did, as .json or .html");
    return Tolerances();
  }

 private:
  Command& Threads() {
    app_.add_option("--threads", a_.threads, "Default: one per core")->check(CLI::Range(0, 1024));
    return *this;
  }

  CLI::Option* List(const std::string& flag, std::vector<std::string>& values,
                    const std::string& purpose, const std::string& group) {
    return app_.add_option(flag, values, purpose)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("A,B")
        ->group(group);
  }

  void Pairs(const std::string& flag, std::vector<std::string>& values, const std::string& form,
             const std::string& purpose) {
    const auto has_equals = [form](const std::string& text) {
      return text.find('=') == std::string::npos ? "expected " + form : "";
    };
    app_.add_option(flag, values, purpose)
        ->allow_extra_args(false)
        ->type_name(form)
        ->check(has_equals)
        ->group("Surgery");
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
  CLI::App app("Optimizes, runs and explains neural-network models.", "tenon");
  app.require_subcommand(1);
  app.set_version_flag("--version", "tenon " TENON_VERSION);
  const auto command = [&](const char* name, const char* purpose) {
    return Command(app, a, name, purpose);
  };

  command("opt", "Optimize a model, and write it as ONNX")
      .Model()
      .Output("The .onnx file to write")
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
      ->add_option("--runs", a.runs, "Default: as many as fill two seconds")
      ->check(CLI::PositiveNumber);
  command("passes", "Show the two lists that these flags give")
      .Pipeline()
      ->add_flag("--all", a.all, "Describe every pass");
  command("print",
          "Show the graph as text: as read, or after the passes if a pipeline flag is given")
      .Model()
      .Pipeline();
  command("viz", "Draw the graph: as read, or after the passes if a pipeline flag is given")
      .Model()
      .Output("A .dot, .svg, .png or .html file")
      .Pipeline();

  Command explain = command("explain", "Say what fired, and which condition stopped each near miss")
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
      ->add_option("--check", a.check, "A command that judges each model; {} stands for its path");
  command("check", "Judge each node of the model, as read, against a target").Model().Pipeline();
  command("partition", "Legalise a model and split it into device parts and host parts")
      .Model()
      .Output("The folder for the parts and manifest.json")
      .Pipeline()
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
  Command test =
      command("test", "Run each model and pipeline in a folder against its stored graph");
  test->add_option("DIR", a.model)->required();
  test->add_flag("--update", a.update, "Store the graphs as they are now");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    status = app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "{}\n", Explain(error, app, argc > 1 ? argv[1] : "").what());
    status = kBadCommandLine;
    return std::nullopt;
  }
  a.command = app.get_subcommands()[0]->get_name();
  return a;
}

}  // namespace tenon::cli
