// The state that the stages of a job hand on.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "analysis/registry.h"
#include "pass_builder/job_settings.h"

namespace tenon {

class JobFiles;
class Program;
class WeightCache;
struct ImportOptions;

// One model on its way through the two lists.
struct Job {
  // What was asked for.
  std::shared_ptr<const Registry> registry;
  std::string model_path;
  // A serialised ONNX model, used if there is no path.
  std::shared_ptr<const std::string> model_bytes;
  // With these, `model_bytes` is a Paddle program and these are its combined parameters.
  std::shared_ptr<const std::string> weight_bytes;
  // If not, weights that are in no file become inputs, so that the graph can still be looked at.
  bool needs_weights = true;
  // The shapes of the tensors that will be fed, by input. They override the sizes that a Paddle or
  // Caffe model declares, where -1 frees a size; those of `settings` override them.
  std::map<std::string, Ints> fed_shapes;
  // A program takes sizes of one name to be equal, unless they differ in `fed_shapes` or in these.
  std::vector<std::map<std::string, Ints>> other_feeds;
  JobSettings settings;
  std::vector<PassEntry> passes;
  std::vector<std::string> analysis_passes;
  PassEnvironment environment;
  std::vector<std::shared_ptr<const Backend>> backends;
  // Whether the job ends in a program, rather than in a model to write.
  bool wants_program = false;
  // Whether the graph is only shown, and should be the one that a program would have.
  bool previews_program = false;
  // What the job has read and written so far.
  std::shared_ptr<JobFiles> files;
  // Makes the model again without its files. The first stage sets it if the program may have to be
  // rebuilt for other sizes.
  std::function<std::unique_ptr<Model>(const ImportOptions&)> source;

  // Who is watching.
  std::vector<PassObserver*> observers;
  bool collect_remarks = false;
  // Called with the model as it is before the first IR pass.
  std::function<void(const Model&)> before_passes;
  // If it is set, it is given the manager of the IR list to observe, and must call `run`.
  std::function<void(const Job&, PassManager&, const std::function<void()>& run)> around_passes;
  // Where report passes print.
  std::function<void(std::string_view)> print;

  // What the stages have made. The program takes the model over.
  std::unique_ptr<Model> model;
  Report report;
  // Those that have been uploaded; null if none have.
  std::shared_ptr<WeightCache> weights;
  std::shared_ptr<const Program> program;

  // Throws PreconditionNotMet if no stage has read the model yet.
  Model& RequireModel() const;
  // A job that asks for the same, with nothing made and nobody watching.
  Job Restarted() const;
};

// Runs the analysis list in order.
void RunStages(Job& job);

}  // namespace tenon
