// The targets' default lists, and the stretches that they share.
#pragma once

#include <initializer_list>
#include <vector>

#include "pass_manager/options.h"

namespace tenon::lists {

using List = std::vector<PassEntry>;

List Passes(std::initializer_list<const char*> names);
List operator+(List list, const List& more);

List Cleanup();
List Recognition();
List Chains();
List Simplification();
List Recurrent();

List OnnxList();
List CpuList();
List GpuList();
List AcceleratorList();

}  // namespace tenon::lists
