// Python may keep an object for longer than the graph lives, so it holds checked handles.
#pragma once

#include "python/arrays.h"
#include "support/errors.h"

namespace tenon::python {

// How long the handles into one model are good for.
struct Scope {
  // Null for the model of a running pass, which is open until the pass returns.
  std::shared_ptr<const Model> model = {};
  bool open = true;
};

template <typename T>
class Handle {
 public:
  Handle(std::shared_ptr<const Scope> scope, T& target)
      : scope_(std::move(scope)), target_(&target) {}

  T& operator*() const {
    if (!scope_->open)
      throw PreconditionNotMet("a graph's parts cannot be used after their pass has returned");
    return *target_;
  }
  T* operator->() const { return &**this; }
  bool operator==(const Handle& other) const = default;
  size_t Hash() const { return std::hash<T*>()(target_); }
  const std::shared_ptr<const Scope>& scope() const { return scope_; }

  // Another part of the same model.
  template <typename U>
  Handle<U> To(U& other) const {
    return {scope_, other};
  }
  template <typename U>
  std::optional<Handle<U>> ToOptional(U* other) const {
    return other ? std::optional(To(*other)) : std::nullopt;
  }
  template <typename U>
  std::vector<Handle<U>> ToAll(const std::vector<U*>& others) const {
    std::vector<Handle<U>> handles;
    for (U* other : others) handles.push_back(To(*other));
    return handles;
  }

 private:
  std::shared_ptr<const Scope> scope_;
  T* target_;
};

using GraphHandle = Handle<Graph>;
using NodeHandle = Handle<Node>;
using ValueHandle = Handle<Value>;

inline GraphHandle GraphOf(std::shared_ptr<const Model> model) {
  Graph& graph = model->graph();
  return {std::make_shared<const Scope>(std::move(model)), graph};
}

}  // namespace tenon::python
