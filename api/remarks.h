// Makes a job's remarks fit to be read.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ir/model.h"
#include "pass_manager/report.h"

namespace tenon {

// The source name and operator of each node.
using NodeKeys = std::set<std::pair<std::string, std::string>>;

NodeKeys KeysOf(const Model& model);

// Every rewrite, and the misses that still matter: of each pass, its latest at each node among
// `remaining`, unless the pass fired there afterwards.
std::vector<Remark> FinalRemarks(const Report& report, const NodeKeys& remaining);

// Remarks of one pass that differ only in names and numbers, as those of equal layers do.
using RemarkGroup = std::vector<const Remark*>;

// In order of first appearance.
std::vector<RemarkGroup> GroupRemarks(const std::vector<Remark>& remarks);

}  // namespace tenon
