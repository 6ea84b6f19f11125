#include "support/printable.h"

#include <llvm/Support/ConvertUTF.h>

#include "support/make_error.h"

namespace tenon {
namespace {

bool IsControl(llvm::UTF32 c) {
  return c < ' ' || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
         (c >= 0x2066 && c <= 0x2069);
}

std::string Escape(std::string_view text, bool keep_line_feeds) {
  std::string shown;
  shown.reserve(text.size());
  const auto* next = reinterpret_cast<const llvm::UTF8*>(text.data());
  for (const llvm::UTF8* end = next + text.size(); next < end;) {
    const llvm::UTF8* after = next;
    llvm::UTF32 c = 0;
    if (llvm::convertUTF8Sequence(&after, end, &c, llvm::strictConversion) != llvm::conversionOK) {
      shown += "\uFFFD";
      ++next;
    } else if (IsControl(c) && !(keep_line_feeds && c == '\n')) {
      while (next < after) shown += Format("\\x{:02X}", *next++);
    } else {
      while (next < after) shown.push_back(static_cast<char>(*next++));
    }
  }
  return shown;
}

}  // namespace

std::string Printable(std::string_view text) { return Escape(text, false); }

std::string PrintableLines(std::string_view text) { return Escape(text, true); }

}  // namespace tenon
