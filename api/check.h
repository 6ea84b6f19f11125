// Judges a model's nodes against a target. Compiles as C++17.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "api/config.h"

namespace tenon {

class Node;
class Ranges;
struct AnalysisPass;
struct Job;
struct Profile;

struct NodeVerdict {
  // The source model's.
  std::string name;
  std::string op;
  // "supported", "conditional" (it depends on values) or "unsupported".
  std::string verdict;
  // May be empty if it is supported.
  std::string reason = {};
  // The profile's limits that are broken or in doubt, such as "kernel" and "range".
  std::vector<std::string> limits = {};
  // The passes that legalise such limits. Each has conditions of its own, which are not tried here.
  std::vector<std::string> mends = {};
};

struct CheckReport {
  std::string target;
  // At every depth, in order.
  std::vector<NodeVerdict> nodes = {};

  size_t Count(const std::string& verdict) const;
  // The nodes that are not plainly supported, by operator and limit.
  std::string GroupsText() const;
  // A count of each verdict, then the groups.
  std::string ToText() const;
};

// Of the model as read; weights may be missing. Throws InvalidArgument, and suggests `--shape`, if
// a limit depends on a dynamic size. The default target is "onnx".
CheckReport CheckModel(const Config& config);

// Of the job's model as it stands.
CheckReport CheckModel(const Job& job);

// Of one node. Throws as CheckModel does.
NodeVerdict JudgeOnProfile(const Profile& profile, const Node& node, const Ranges& ranges);

AnalysisPass TargetCheckPass();

}  // namespace tenon
