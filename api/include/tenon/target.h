// Writing a target: its list, and a backend that runs it. The built-in targets use the same
// classes.
//
//   registry.AddTarget(tenon::TargetDef("npu").Passes(tenon::lists::Opening()).RunsOn(MakeNpu));
#pragma once

#include "pass_builder/lists.h"
#include "passes/quantize/form.h"
#include "runtime/backend.h"
#include "runtime/delegate.h"
#include "tenon/pass.h"
