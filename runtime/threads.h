#pragma once

namespace tenon {

// `wanted`, or one per core for 0. Throws InvalidArgument for a number that makes no sense.
int ThreadCount(int wanted);

}  // namespace tenon
