// How to read a com.microsoft.GroupQueryAttention node, which has S queries for each entry b of the
// batch. That entry then has T = seqlens_k[b] + 1 tokens, of which P = max(T - S, 0) are past ones.
// If the queries are counted, P = T - query_seqlens[b], and only those join the cache.
//
// Each present has max(total_sequence_length, rows of the past) rows: the past's first P, the S new
// ones, then zeros. Query i stands at P + i. It sees the keys before T that are not after it, and
// of those the last `local_window_size`, if that is not negative. So a query that pads its entry
// sees what the last token does.
//
// The rotation of query i and of its key is by row P + i of the tables, or position_ids[b, i]. If S
// is total_sequence_length, and the queries are not counted, that is position_ids[0, 0] + i.
#pragma once

#include <cstddef>
#include <string_view>

namespace tenon::gqa {

inline constexpr std::string_view kOp = "com.microsoft.GroupQueryAttention";

// The places of its operands. Without a key and a value, the query holds all three side by side.
inline constexpr size_t kQuery = 0, kKey = 1, kValue = 2, kPastKey = 3, kPastValue = 4,
                        kLastTokens = 5, kTotalLength = 6, kCos = 7, kSin = 8, kPositions = 9,
                        kBias = 10, kHeadSink = 11, kKeyScale = 12, kValueScale = 13,
                        kQueryNorm = 14, kKeyNorm = 15, kQueryCounts = 16;

}  // namespace tenon::gqa
