// What is kept from an engine before it is asked. A node that an engine refuses to compile needs no
// entry, since PartCompiler finds those. These are the nodes that it compiles, and then fails on or
// gives other values for.
#pragma once

#include "backends/engine/engine.h"

namespace tenon {

// Of ONNX Runtime's CPU provider.
NodeJudge OnnxRuntimeJudge();

NodeJudge OpenVinoJudge();
// The part of OpenVinoJudge that sees to integers being computed exactly. It does not look into
// nested graphs.
NodeJudge OpenVinoIntegerJudge();

// Gives a judge that also refuses a node if `judge` refuses any that is nested in it.
NodeJudge WithNestedNodes(NodeJudge judge);

// The form of the node in words, if both engines get it wrong; else null.
const char* WhatBothEnginesGetWrong(const Node& node);

// Whether the node has that attribute with that value.
bool HasString(const Node& node, const char* attribute, const char* value);

}  // namespace tenon
