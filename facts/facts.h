// What has been worked out about a model, shared by the passes of a job.
//
// A *fact* is any class that can be made from a `const Model&`, or from a `Facts&` if it builds on
// other facts. It is computed when it is first asked for, and again after the model has changed.
// One that stays right while rewrites keep each value as it was may declare
//
//   static constexpr bool kOutlastsRewrites = true;
//
// and is then kept until the pass ends, so that a pass which asks at every rewrite stays linear.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <type_traits>
#include <typeindex>
#include <utility>

#include "eval/runner.h"
#include "ir/model.h"

namespace tenon {

class Calibration;

class Facts {
 public:
  // `runner` runs the model on the calibration data, if there is any.
  explicit Facts(const Model& model, std::shared_ptr<Calibration> calibration = {},
                 ModelRunner runner = {})
      : model_(model), calibration_(std::move(calibration)), runner_(std::move(runner)) {}

  // The reference lasts until the pass ends, or the same fact is asked for after an edit.
  template <typename Fact>
  Fact& Get() {
    Entry& entry = entries_[typeid(Fact)];
    constexpr bool kOutlasts = requires { requires Fact::kOutlastsRewrites; };
    if (!entry.fact || (!kOutlasts && entry.revision != model_.revision())) {
      if constexpr (std::is_constructible_v<Fact, Facts&>) {
        entry = {std::make_shared<Fact>(*this), model_.revision()};
      } else {
        entry = {std::make_shared<Fact>(model_), model_.revision()};
      }
    }
    return *static_cast<Fact*>(entry.fact.get());
  }

  // Drops all that was worked out before the last edit. The pass manager calls it between passes.
  void DropStale() {
    std::erase_if(entries_,
                  [&](const auto& entry) { return entry.second.revision != model_.revision(); });
  }

  const Model& model() const { return model_; }
  // Null without calibration data.
  const std::shared_ptr<Calibration>& calibration() const { return calibration_; }
  const ModelRunner& runner() const { return runner_; }

 private:
  struct Entry {
    std::shared_ptr<void> fact;
    uint64_t revision = 0;
  };

  const Model& model_;
  std::shared_ptr<Calibration> calibration_;
  ModelRunner runner_;
  std::map<std::type_index, Entry> entries_;
};

}  // namespace tenon
