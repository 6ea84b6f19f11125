// An .npz archive, or one .npy array, whose header an archive's checksums would shield.
#include "formats/npz/npy.h"
#include "formats/npz/npz.h"
#include "support/make_error.h"
#include "tests/fuzz/harness.h"

void tenon::fuzz::Consume(std::string_view input) {
  const NamedTensors arrays = input.starts_with("PK") ? ReadNpz(MemoryFile(input).path())
                                                      : NamedTensors{{"", DecodeNpy(input)}};
  for (const auto& [name, array] : arrays) TENON_CHECK(DecodeNpy(EncodeNpy(array)) == array);
}
