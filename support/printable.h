// Makes text from a model safe to show on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace tenon {

// Any bytes as one line of valid UTF-8. The bytes of control characters, of characters that reverse
// the direction of text, and of broken sequences are spelt out, as "\x1B".
std::string Printable(std::string_view text);

// The same, but line feeds stay.
std::string PrintableLines(std::string_view text);

}  // namespace tenon
