#include "pass_builder/rules/names.h"

#include <fnmatch.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <functional>
#include <utility>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

// For fnmatch. Brackets are common in names, so they stand for themselves.
std::string Glob(llvm::StringRef written) {
  std::string glob;
  for (const char letter : written) {
    if (letter == '[' || letter == '\\') glob += '\\';
    glob += letter;
  }
  return glob;
}

bool Fits(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

bool LiesIn(llvm::StringRef scope, llvm::StringRef name) {
  const std::string glob = Glob(scope.trim('/'));
  const std::string path = name.ltrim('/').str();
  return Fits(glob, path) || Fits(glob + "[/.]*", path);
}

Condition ForEachNode(std::vector<Var> vars, std::function<Verdict(const Node&)> check) {
  return [vars = std::move(vars), check = std::move(check)](const Match& m) -> Verdict {
    for (const Var var : vars) {
      for (const Node* node : m.NodesOf(var)) {
        if (Verdict verdict = check(*node); !verdict) return verdict;
      }
    }
    return true;
  };
}

}  // namespace

Condition IsNamed(Var var, std::string name) {
  return ForEachNode({var}, [name = std::move(name)](const Node& node) -> Verdict {
    if (Fits(Glob(name), node.source_name())) return true;
    return Verdict::No(Format("{} is not named '{}'", Describe(node), name));
  });
}

Condition IsInScope(std::vector<Var> vars, const JsonReader& scopes) {
  std::vector<std::string> included;
  std::vector<std::string> excluded;
  for (const std::string& scope :
       scopes.IsArray() ? scopes.Strings() : std::vector{scopes.String()}) {
    llvm::StringRef path = scope;
    std::vector<std::string>& list = path.consume_front("!") ? excluded : included;
    list.push_back(path.str());
    if (path.trim('/').empty()) throw scopes.Invalid("a scope cannot be empty");
  }
  if (included.empty() && excluded.empty()) throw scopes.Invalid("it lists no scope");
  return ForEachNode(std::move(vars), [=](const Node& node) -> Verdict {
    const auto holds_it = [&](const std::string& scope) {
      return LiesIn(scope, node.source_name());
    };
    if (const auto scope = llvm::find_if(excluded, holds_it); scope != excluded.end())
      return Verdict::No(Format("{} is in '{}', which is excluded", Describe(node), *scope));
    if (included.empty() || llvm::any_of(included, holds_it)) return true;
    return Verdict::No(Format("{} is not in '{}'", Describe(node), Join(included, "' or '")));
  });
}

}  // namespace tenon
