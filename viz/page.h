// Self-contained HTML: a page loads nothing from anywhere.
#pragma once

#include <string>
#include <string_view>

namespace tenon {

// Lays `dot` out as an inline <svg> that can be panned and zoomed. `caption` is text.
std::string HtmlFigure(const std::string& dot, std::string_view caption);

// A page with a search box. `title` is text and `body` is HTML. A search marks the boxes that
// match, and hides each element of class "item" that does not, and each <section> that is left with
// none.
std::string HtmlPage(std::string_view title, std::string_view body);

// One drawing, on a page of its own.
std::string GraphPage(const std::string& dot, std::string_view title);

}  // namespace tenon
