#pragma once

#include <nanobind/stl/function.h>

#include "analysis/job.h"
#include "pass_manager/pass.h"
#include "python/editor.h"
#include "python/handles.h"

namespace tenon::python {

// Python's Rewriter: that of a running pass, or one with a model of its own.
class RewriterHandle {
 public:
  RewriterHandle(std::shared_ptr<Scope> scope, PassContext& context);
  // Runs the job's stages, and keeps the model open.
  explicit RewriterHandle(const Config& config);

  // Throws once its pass has returned.
  Editor* operator->() const;
  GraphHandle graph() const { return {scope_, (*this)->model().graph()}; }
  Scope& scope() const { return *scope_; }
  // One of these two is null.
  PassContext* context() const { return context_; }
  const Job* job() const { return job_.get(); }

 private:
  std::shared_ptr<Scope> scope_;
  PassContext* context_ = nullptr;
  std::shared_ptr<const Job> job_;
  std::shared_ptr<Editor> editor_;
};

using PassFunction = std::function<void(GraphHandle, RewriterHandle)>;

PassDef MakePass(const std::string& name, const std::string& purpose, PassFunction function);

}  // namespace tenon::python
