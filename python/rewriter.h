#pragma once

#include <nanobind/stl/function.h>

#include "pass_manager/pass.h"
#include "python/handles.h"

namespace tenon::python {

using RewriterHandle = Handle<PassContext>;
using PassFunction = std::function<void(GraphHandle, RewriterHandle)>;

PassDef MakePass(const std::string& name, const std::string& purpose, PassFunction function);

}  // namespace tenon::python
