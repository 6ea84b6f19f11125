// ONNX Runtime's execution providers, which are how makers ship their engines.
#pragma once

#include <map>
#include <string>

struct OrtSessionOptions;

namespace tenon {

inline constexpr const char* kCpuProvider = "CPUExecutionProvider";

struct Provider {
  // As ONNX Runtime knows it. Empty for whichever `plugin` holds.
  std::string name = kCpuProvider;
  // The library that holds it where the build does not: a path, or a file name to look for.
  std::string plugin = {};
  // The Python package whose folder holds that file.
  std::string package = {};
  // What to do if it is missing.
  std::string advice = {};
  std::map<std::string, std::string> options = {};
  // Among the devices that a plugin offers. A provider of the build takes an option instead.
  int device = 0;
};

// Throws Unavailable unless it starts.
void LoadProvider(const Provider& provider);

// Makes it a session's first choice. Throws Unavailable.
void AppendProvider(const Provider& provider, OrtSessionOptions& session);

}  // namespace tenon
