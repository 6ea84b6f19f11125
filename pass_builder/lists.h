// The stretches from which targets put their default lists together. Large patterns come before
// small ones, which could break them; portable rewrites come before those for one target.
#pragma once

#include <initializer_list>

#include "pass_manager/options.h"

namespace tenon {

PassList operator+(PassList list, const PassList& more);

namespace lists {

PassList Passes(std::initializer_list<const char*> names);

// Inlining, ContribLowering and Cleanup. Most lists start with it.
PassList Opening();
// Drops what only training needs, and inlines functions.
PassList Inlining();
// Decomposes those of ONNX Runtime's own operators that the target does not say that it has.
PassList ContribLowering();
// Folds constants and shapes, and removes what is dead, twice there or of no effect.
PassList Cleanup();
// Finds the norms and activations that exporters spell out.
PassList Recognition();
// Merges chains of transposes, reshapes, arithmetic and reductions.
PassList Chains();
// Folds padding, scales and batch norms into the weights of convolutions and products.
PassList WeightFolding();
// WeightFolding and fully connected layers, between two rounds of Chains. It comes after
// Recognition, whose patterns it would disturb.
PassList Simplification();
// Finds recurrent cells and decoders.
PassList Recurrent();

}  // namespace lists
}  // namespace tenon
