#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "eval/datum.h"
#include "ir/model.h"

namespace tenon {

using NamedTensors = std::map<std::string, Tensor>;

// Sees each tensor that a main graph's node makes, in row-major order. The bytes may be reused
// once the call returns.
using ValueObserver = std::function<void(const Value&, const Tensor&)>;

// Runs a model as it stands, with no passes, and returns its outputs in order. It lets the layers
// below the backends run real models quickly. The observer may be empty.
class ModelRunner {
 public:
  // One model, ready for any number of runs.
  using Session = std::function<std::vector<Datum>(const NamedTensors&, const ValueObserver&)>;
  using Loader = std::function<Session(const Model&)>;

  ModelRunner() = default;
  explicit ModelRunner(Loader load) : load_(std::move(load)) {}
  // From a function that does all of its work on each run.
  template <typename Run>
    requires(!std::is_same_v<Run, ModelRunner> &&
             std::is_invocable_v<Run&, const Model&, const NamedTensors&, const ValueObserver&>)
  ModelRunner(Run run)  // NOLINT(google-explicit-constructor)
      : load_([shared = std::make_shared<Run>(std::move(run))](const Model& model) -> Session {
          return [shared, &model](const NamedTensors& feeds, const ValueObserver& observer) {
            return (*shared)(model, feeds, observer);
          };
        }) {}

  explicit operator bool() const { return static_cast<bool>(load_); }
  // The model must stay as it is for as long as the session is used.
  Session Load(const Model& model) const { return load_(model); }
  std::vector<Datum> operator()(const Model& model, const NamedTensors& feeds,
                                const ValueObserver& observer) const {
    return Load(model)(feeds, observer);
  }

 private:
  Loader load_;
};

}  // namespace tenon
