#include "verify/reduce/failure.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/walk.h"
#include "support/make_error.h"

namespace tenon::reduce {
namespace {

std::vector<std::string> Split(llvm::StringRef text, llvm::StringRef separators) {
  llvm::SmallVector<llvm::StringRef> pieces;
  llvm::SplitString(text, pieces, separators);
  std::vector<std::string> parts;
  for (const llvm::StringRef piece : pieces) {
    if (!piece.trim().empty()) parts.push_back(piece.trim().str());
  }
  return parts;
}

std::vector<std::string> Lines(const std::string& text) { return Split(text, "\r\n"); }

// Paths are left out, and with them names that spell a scope.
std::vector<std::string> Words(const std::string& line) {
  std::vector<std::string> words;
  for (const std::string& piece : Split(line, " \t'\"`()[]{}<>,;:=?*%")) {
    if (piece.find('/') != std::string::npos || piece.find(".onnx") != std::string::npos) continue;
    for (std::string& word : Split(piece, ".")) words.push_back(std::move(word));
  }
  return words;
}

// "conv_12" is "conv", so that a name stays one when it is made unique.
std::string Stem(std::string word) {
  std::erase_if(word, [](char c) { return llvm::isDigit(c) || c == '_' || c == '-' || c == '+'; });
  return word;
}

}  // namespace

Failure::Failure(const ShellResult& first, const Model& model, std::string pattern)
    : status_(first.status), timed_out_(first.timed_out), pattern_(std::move(pattern)) {
  if (std::string why; !pattern_.empty() && !llvm::Regex(pattern_).isValid(why))
    throw InvalidArgument("'{}' is not a regular expression: {}", pattern_, why);
  const auto add = [&](const std::string& name) {
    for (const std::string& word : Words(name)) names_.insert(Stem(word));
  };
  for (const Port& port : model.graph().output_ports()) add(port.name);
  for (const Port& port : model.graph().input_ports())
    add(port.name + ToString(port.declared.shape.value_or(Dims())));
  for (const Value* constant : model.Constants()) add(constant->name());
  for (const Node* node : AllNodes(model.graph())) {
    add(node->name());
    for (const Value* result : node->outputs()) add(result->name());
  }
  // An operator's name counts, though nodes are often named after it.
  for (const Node* node : AllNodes(model.graph())) names_.erase(Stem(node->op().name));

  const llvm::Regex speaks_of_error("error|fail|fatal|exception|assert|abort|panic",
                                    llvm::Regex::IgnoreCase);
  const std::vector<std::string> lines = Lines(first.printed);
  for (const std::string& line : lines) {
    if (&line == &lines.back() || speaks_of_error.match(line)) gists_.insert(Gist(line));
  }
}

std::string Failure::Gist(const std::string& line) const {
  std::string gist;
  for (const std::string& word : Words(line)) {
    const std::string stem = Stem(word);
    const bool is_number = stem.empty() || llvm::isDigit(word[word.starts_with('-') ? 1 : 0]);
    if (!is_number && !names_.contains(stem)) gist += stem + " ";
  }
  return gist;
}

bool Failure::Recurs(const ShellResult& result) const {
  if (result.status != status_ || result.timed_out != timed_out_) return false;
  if (!pattern_.empty()) return llvm::Regex(pattern_, llvm::Regex::Newline).match(result.printed);
  if (timed_out_) return true;
  std::set<std::string> gists;
  for (const std::string& line : Lines(result.printed)) gists.insert(Gist(line));
  return gists_.empty() ? gists.empty() : std::ranges::includes(gists, gists_);
}

std::string Summary(const ShellResult& result) {
  constexpr size_t kMaxShownBytes = 300;
  const std::vector<std::string> lines = Lines(result.printed);
  return (result.timed_out ? "runs out of time" : result.Ending()) +
         (lines.empty() ? "" : ": " + lines.back().substr(0, kMaxShownBytes));
}

}  // namespace tenon::reduce
