#include "analysis/table.h"

#include <llvm/Support/Unicode.h>

#include <algorithm>

namespace tenon {
namespace {

size_t Width(const std::string& text) {
  const int width = llvm::sys::unicode::columnWidthUTF8(text);
  return width < 0 ? text.size() : width;
}

}  // namespace

std::string Table(const Rows& rows, std::string_view alignment) {
  Rows cells = rows;
  std::vector<size_t> widths(alignment.size());
  for (std::vector<std::string>& row : cells) {
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = Printable(row[column]);
      widths[column] = std::max(widths[column], Width(row[column]));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : cells) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string gap(widths[column] - Width(row[column]), ' ');
      line += (alignment[column] == 'l' ? row[column] + gap : gap + row[column]) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace tenon
