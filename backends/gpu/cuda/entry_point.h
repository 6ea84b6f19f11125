#pragma once

// Declares a member that points to the function `name` in the member `library`, a SharedLibrary,
// with the type that the vendor's header gives it. The symbol is `name` as it is written, even if
// the header redefines it as a later version.
#define TENON_ENTRY_POINT(name)           \
  decltype(&::name) name = [this] {       \
    decltype(&::name) function = nullptr; \
    library.Bind(function, #name);        \
    return function;                      \
  }()
