// Inputs that a model runs on: the user's, or made up to suit their use.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "eval/runner.h"

namespace tenon {

struct Sample {
  // For messages: a file's name, or "made-up inputs (batch=2, sequence=5)".
  std::string label;
  NamedTensors inputs;
  // What the model gave; empty until it has run.
  std::vector<Datum> outputs = {};
};

// Gives each sample its outputs. Errors name the sample.
void RunAll(const ModelRunner::Session& session, std::vector<Sample>& samples);

// Loads the model at the first run, and keeps it loaded. The model must outlive the result.
std::function<std::vector<Datum>(const NamedTensors&)> LoadOnDemand(const ModelRunner& runner,
                                                                    const Model& model);

// Whether it has so few weights and nodes that a few more runs cost little.
bool IsSmall(const Model& model);

// Two or more sets of inputs, each with the outputs that `runner` gave for it. Indices are in
// range, masks are 0 and 1, booleans take both values, defaults are both left and overridden,
// each symbol has two sizes, a batch is also 1, and sizes of one name both agree and differ, as far
// as the model runs on them. The same model gets the same sets.
//
// Throws PreconditionNotMet if the model runs on none, and Unimplemented if it cannot run at all.
std::vector<Sample> MakeUpSamples(const Model& model, const ModelRunner& runner);

// Further sets: with every symbolic size 1, with a large batch, and with long axes. It leaves out
// those that would have many elements, and those that the model does not run on.
std::vector<Sample> MakeUpExtremeSizes(const Model& model, const ModelRunner& runner);

// One set that is fit for timing: a batch of 1, and other sizes of at least 32 if the model allows.
Sample MakeUpTypicalSample(const Model& model, const ModelRunner& runner);

}  // namespace tenon
