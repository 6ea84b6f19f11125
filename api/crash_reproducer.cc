#include "api/crash_reproducer.h"

#include <llvm/ADT/STLExtras.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <new>

#include "api/builtins.h"
#include "api/fatal_signals.h"
#include "formats/onnx/export.h"
#include "ir/walk.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "verify/command_judge.h"
#include "verify/scratch_folder.h"

namespace tenon {
namespace {

constexpr const char* kNowhere = "/dev/null";

std::atomic<bool (*)(const std::exception&)> interrupt_test = nullptr;

// Counts the passes of a job as they start, and may stop it before one.
class Counter : public PassObserver {
 public:
  struct Stopped {};

  explicit Counter(size_t started, size_t stop_at = 0) : started_(started), stop_at_(stop_at) {}

  void BeforePass(const std::string& pass, const Model& /*model*/) override {
    pass_ = &pass;
    if (++started_ == stop_at_) throw Stopped();
  }

  size_t started() const { return started_; }
  // Of the last to start; null before the first.
  const std::string* pass() const { return pass_; }

 private:
  size_t started_;
  size_t stop_at_;
  const std::string* pass_ = nullptr;
};

// The entry that owns `name`, and not merely one that is called so.
const PassEntry* EntryOf(const std::vector<PassEntry>& entries, const std::string* name) {
  for (const PassEntry& entry : entries) {
    if (&entry.name == name) return &entry;
    if (const PassEntry* inner = EntryOf(entry.group, name)) return inner;
  }
  return nullptr;
}

// A built-in pass that is a function throws on purpose, at a bad option or at unsuitable data.
bool IsCrash(const std::exception& exception, const Job& job, const std::string& pass) {
  if (const auto test = interrupt_test.load(); test && test(exception)) return false;
  const auto* error = dynamic_cast<const Error*>(&exception);
  if (!error) return !dynamic_cast<const std::bad_alloc*>(&exception);
  if (error->category() == ErrorCategory::kFatal || dynamic_cast<const OutputsChanged*>(error))
    return true;
  return !Builtins()->passes().Find(pass) || job.registry->passes().Get(pass).IsMadeOfRules();
}

std::unique_ptr<Model> ModelBefore(const Job& job, const Counter& crash) {
  Job again = job.Restarted();
  const ScratchFolder dumps;
  again.environment.debug_dir = dumps / "dumps";
  again.environment.logger.SetLevel(LogLevel::kOff);
  again.print = [](std::string_view) {};
  Counter counter(0, crash.started());
  again.observers = {&counter};
  try {
    RunStages(again);
  } catch (const Counter::Stopped&) {
    if (*counter.pass() == *crash.pass()) return std::move(again.model);
  }
  throw PreconditionNotMet("the passes before it did something else on a second run");
}

// A fused operator that is written as a function would be read back as one, and not as itself.
void WriteAsItIs(Model& model, const std::string& path) {
  for (const Node* node : AllNodes(model.graph())) {
    if (!node->op().domain.empty() && !Has(*node, Trait::kLocalFunction))
      model.info().target_operators.insert(node->op().id);
  }
  ExportOnnx(model, path, {.fused_as_functions = true});
}

// The model has had its surgery, and the entry holds all that a precision asked of the pass.
std::string PipelineOfOnePass(Pipeline pipeline, const Job& job, const PassEntry& entry) {
  pipeline.target = job.environment.target.name;
  pipeline.builder.SetEntries({entry});
  pipeline.builder.SetAnalysisPasses(PassBuilder({}).AnalysisPasses());
  std::erase_if(pipeline.rules, [&](const WrittenRule& rule) { return rule.name != entry.name; });
  JobSettings& settings = pipeline.settings;
  settings.surgery = {};
  settings.precision = settings.weights = settings.debug_dir = "";
  settings.max_error.reset();
  settings.crash_dir = kNowhere;
  return PipelineJson(pipeline);
}

// Only its owner can enter it.
std::string NewFolderUnder(const std::string& parent) {
  CreateDirectories(parent);
  std::string folder = parent + "/tenon-crash-XXXXXX";
  if (!mkdtemp(folder.data())) throw FileError({errno, std::generic_category()}, "write", parent);
  return folder;
}

std::string HowToRepeat(const Config& config, const Job& job, const std::string& pass,
                        const std::string& folder) {
  const bool is_own = !config.extensions().empty() && !Builtins()->passes().Find(pass) &&
                      llvm::none_of(config.pipeline().rules,
                                    [&](const WrittenRule& rule) { return rule.name == pass; });
  if (is_own) {
    return "To repeat it, give model.onnx and pipeline.json to this program, which defines the "
           "pass.\n`tenon reduce` shrinks the model, with such a program as its --check.";
  }
  // `print` takes the graph that a program would have, and `opt` that of a file.
  const bool prints = (job.wants_program || job.previews_program) && !job.settings.verify_each;
  const auto command = [&](const char* model) {
    return Format("tenon {} {} --pipeline pipeline.json{}", prints ? "print" : "opt", model,
                  prints ? "" : " -o out.onnx");
  };
  return Format(
      "To repeat it, and to shrink the model:\n  cd {}\n  {}\n"
      "  tenon reduce model.onnx --check '{}' -o small.onnx",
      ShellWord(folder), command("model.onnx"), command("{}"));
}

// Returns what to tell the user.
std::string WriteReproducer(const Config& config, const Job& job, const Counter& crash) {
  const std::string& pass = *crash.pass();
  try {
    const std::unique_ptr<Model> model = ModelBefore(job, crash);
    const JobFiles::Scope unrecorded(nullptr);
    const std::string folder = NewFolderUnder(job.settings.crash_dir);
    WriteAsItIs(*model, folder + "/model.onnx");
    WriteFile(folder + "/pipeline.json",
              PipelineOfOnePass(config.pipeline(), job, *EntryOf(job.passes, &pass)));
    const std::string text = Format("The model as it entered {}, weights included, is in '{}'.\n{}",
                                    pass, folder, HowToRepeat(config, job, pass, folder));
    WriteFile(folder + "/README.txt", text + "\n");
    return text;
  } catch (const std::exception& error) {
    return Format("No reproducer of the failure in {} was written: {}", pass, error.what());
  }
}

void RunWatched(const Config& config, const Job& job, PassManager& manager,
                const std::function<void()>& run) {
  Counter counter(job.report.passes.size());
  manager.Observe(counter);
  try {
    const FatalSignals signals([&](const char* signal) {
      if (!counter.pass()) return;
      fmt::print(stderr, "(Fatal) {} crashed: {}\n", *counter.pass(), signal);
      fmt::print(stderr, "{}\n", WriteReproducer(config, job, counter));
    });
    run();
  } catch (const std::exception& exception) {
    if (counter.pass() && IsCrash(exception, job, *counter.pass())) {
      // Weights are never left somewhere in silence.
      Logger logger = job.environment.logger;
      logger.SetLevel(LogLevel::kWarning);
      logger.Warn(WriteReproducer(config, job, counter));
    }
    throw;
  }
}

}  // namespace

void LeaveReproducerOnCrash(const Config& config, Job& job) {
  if (job.settings.crash_dir.empty() || job.settings.crash_dir == kNowhere) return;
  job.around_passes = std::bind_front(RunWatched, config);
}

void SetInterruptTest(bool (*is_interrupt)(const std::exception&)) {
  interrupt_test = is_interrupt;
}

}  // namespace tenon
