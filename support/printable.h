// Makes text from a model safe to show on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace tenon {

// Any bytes as one line of valid UTF-8. The bytes of control characters, and of those that reverse
// the direction of text, are spelt out as "\x1B". A byte that is not UTF-8 becomes U+FFFD.
std::string Printable(std::string_view text);

// The same, but line feeds stay.
std::string PrintableLines(std::string_view text);

}  // namespace tenon
