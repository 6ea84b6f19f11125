// Compiles as C++17.
#pragma once

// A plugin loads only into the version that it was compiled against.
#define TENON_VERSION "0.3.0"
