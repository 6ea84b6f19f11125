#include "passes/surgery/wildcards.h"

#include <llvm/ADT/STLExtras.h>

#include <optional>
#include <set>

#include "passes/surgery/steps.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using Names = std::vector<std::string>;

bool IsWildcard(char c) { return c == '*' || c == '?'; }

bool HoldsWildcard(const std::string& text) { return llvm::any_of(text, IsWildcard); }

// What each wildcard stands for, if `name` fits. An earlier * takes as little as it can.
std::optional<Names> Fit(const std::string& pattern, const std::string& name) {
  // Where in the name each letter of the pattern starts.
  std::vector<size_t> starts(pattern.size() + 1);
  std::optional<size_t> star;
  for (size_t at = 0; at < pattern.size() || starts[at] < name.size();) {
    const bool has_both = at < pattern.size() && starts[at] < name.size();
    if (at < pattern.size() && pattern[at] == '*') {
      starts[at + 1] = starts[at];
      star = at++;
    } else if (has_both && (pattern[at] == '?' || pattern[at] == name[starts[at]])) {
      starts[at + 1] = starts[at] + 1;
      ++at;
    } else if (star && starts[*star + 1] < name.size()) {
      at = *star + 1;
      ++starts[at];
    } else {
      return std::nullopt;
    }
  }
  Names parts;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (IsWildcard(pattern[at]))
      parts.push_back(name.substr(starts[at], starts[at + 1] - starts[at]));
  }
  return parts;
}

template <typename T>
T Filled(const T& value, const Names& /*parts*/) {
  return value;
}

std::string Filled(const std::string& new_name, const Names& parts) {
  std::string filled;
  size_t used = 0;
  for (const char c : new_name) {
    if (IsWildcard(c) && used == parts.size())
      throw InvalidArgument("the new name '{}' has more wildcards than its pattern", new_name);
    filled += IsWildcard(c) ? parts[used++] : std::string(1, c);
  }
  return filled;
}

bool IsPattern(const std::string& text, const Graph& graph) {
  if (!HoldsWildcard(text)) return false;
  try {
    surgery::FindTensor(graph, text);
    return false;
  } catch (const Error& error) {
    return error.category() == ErrorCategory::kNotFound;
  }
}

// `kind` says what `names` are.
template <typename T>
void Expand(std::map<std::string, T>& entries, const Names& names, const char* kind,
            const Graph& graph) {
  std::map<std::string, T> patterns;
  for (const auto& entry : entries) {
    if (IsPattern(entry.first, graph)) patterns.insert(entry);
  }
  for (const auto& entry : patterns) entries.erase(entry.first);
  std::map<std::string, std::string> fitted_by;
  for (const auto& [pattern, value] : patterns) {
    bool fits_any = false;
    for (const std::string& name : names) {
      const std::optional<Names> parts = Fit(pattern, name);
      if (!parts) continue;
      fits_any = true;
      const T filled = Filled(value, *parts);
      if (entries.try_emplace(name, filled).second) fitted_by[name] = pattern;
      if (fitted_by.contains(name) && entries.at(name) != filled) {
        throw InvalidArgument("'{}' fits both '{}' and '{}', which disagree", name,
                              fitted_by.at(name), pattern)
            .WithHint("Narrow one of them, or give that tensor by its name as well.");
      }
    }
    if (!fits_any)
      throw NotFound("no {} fits '{}'", kind, pattern).WithHint(DidYouMean(pattern, names));
  }
}

Names PortNames(const std::vector<Port>& ports) {
  Names names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

}  // namespace

bool HasWildcards(const Surgery& surgery) {
  const auto has = [](const auto& entries) {
    return llvm::any_of(llvm::make_first_range(entries), HoldsWildcard);
  };
  return has(surgery.shapes) || has(surgery.types) || has(surgery.renames);
}

Surgery ExpandWildcards(Surgery surgery, const Graph& source) {
  Names ports = surgery.inputs.empty() ? PortNames(source.input_ports()) : surgery.inputs;
  Expand(surgery.shapes, ports, "input", source);

  // Constants are made before types and names are changed.
  std::set<std::string> gone;
  for (const auto& entry : surgery.constants) gone.insert(entry.first);
  for (const Port& port : source.input_ports()) {
    if (surgery.constant_defaults && port.default_value.defined()) gone.insert(port.name);
  }
  std::erase_if(ports, [&](const std::string& name) { return gone.contains(name); });
  llvm::append_range(ports,
                     surgery.outputs.empty() ? PortNames(source.output_ports()) : surgery.outputs);
  Expand(surgery.types, ports, "input or output", source);
  Expand(surgery.renames, ports, "input or output", source);
  return surgery;
}

}  // namespace tenon
