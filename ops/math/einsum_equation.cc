#include "ops/math/einsum_equation.h"

#include <algorithm>
#include <string>

#include "support/make_error.h"

namespace tenon::math {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

struct Term {
  Ints letters;
  // The number of letters before the ellipsis, if there is one.
  std::optional<size_t> ellipsis;

  Ints Labels(int64_t ellipsis_rank) const {
    if (!ellipsis) return letters;
    Ints labels(letters.begin(), letters.begin() + *ellipsis);
    for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
    labels.insert(labels.end(), letters.begin() + *ellipsis, letters.end());
    return labels;
  }
};

Term ParseTerm(std::string_view text) {
  Term term;
  for (size_t i = 0; i < text.size(); ++i) {
    if ((text[i] >= 'a' && text[i] <= 'z') || (text[i] >= 'A' && text[i] <= 'Z')) {
      term.letters.push_back(text[i]);
    } else if (text.substr(i, 3) == "..." && !term.ellipsis) {
      term.ellipsis = term.letters.size();
      i += 2;
    } else {
      throw InvalidArgument("the term '{}' must be letters and at most one ellipsis", text);
    }
  }
  return term;
}

std::vector<Term> ParseTerms(std::string_view text) {
  std::vector<Term> terms;
  for (size_t comma = 0; comma != kNowhere; text.remove_prefix(comma + 1)) {
    comma = text.find(',');
    terms.push_back(ParseTerm(text.substr(0, comma)));
  }
  return terms;
}

// The output's term: as written, or else the ellipsis and then the letters that occur once, sorted.
Term OutputTerm(const std::vector<Term>& inputs, std::optional<std::string_view> text) {
  std::map<int64_t, size_t> counts;
  for (const Term& term : inputs) {
    for (const int64_t letter : term.letters) ++counts[letter];
  }
  if (!text) {
    Term output = {{}, 0};
    for (const auto& [letter, count] : counts) {
      if (count == 1) output.letters.push_back(letter);
    }
    return output;
  }
  Term output = ParseTerm(*text);
  for (const int64_t letter : output.letters) {
    if (counts.erase(letter) == 0) {
      throw InvalidArgument("the output's '{}' must occur there once, and in some operand",
                            static_cast<char>(letter));
    }
  }
  return output;
}

}  // namespace

std::optional<EinsumEquation> EinsumEquation::Parse(std::string_view text, const Ints& ranks) {
  std::string compact(text);
  std::erase(compact, ' ');
  text = compact;
  const size_t arrow = text.find("->");
  const std::vector<Term> terms = ParseTerms(text.substr(0, arrow));
  if (terms.size() != ranks.size()) {
    throw InvalidArgument("the equation has {} terms for {} operands", terms.size(), ranks.size());
  }
  const Term output =
      OutputTerm(terms, arrow == kNowhere ? std::nullopt : std::optional(text.substr(arrow + 2)));

  EinsumEquation equation;
  int64_t widest_ellipsis = 0;
  for (size_t operand = 0; operand < terms.size(); ++operand) {
    const Term& term = terms[operand];
    if (ranks[operand] < 0 && term.ellipsis) return std::nullopt;
    const int64_t spare = ranks[operand] < 0 ? 0 : ranks[operand] - std::ssize(term.letters);
    if (spare < 0 || (spare > 0 && !term.ellipsis)) {
      throw InvalidArgument("operand {} has rank {}, but its term has {} letters", operand,
                            ranks[operand], term.letters.size());
    }
    widest_ellipsis = std::max(widest_ellipsis, spare);
    equation.inputs_.push_back(term.Labels(spare));
    for (const int64_t label : equation.inputs_.back()) equation.last_use_[label] = operand;
  }
  equation.output_ = output.Labels(widest_ellipsis);
  for (const int64_t label : equation.output_) equation.last_use_[label] = terms.size();
  return equation;
}

}  // namespace tenon::math
