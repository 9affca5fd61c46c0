// Loops that do nothing but arithmetic, or nothing but memory traffic, on the widest vectors that
// this processor has. Each returns how much it did.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace layerprof::measure {

// "AVX2", "AVX3", "NEON".
std::string_view instruction_set();

// These return operations, a multiply-add counting as two.
double multiply_add_floats(int64_t repeats);
double multiply_add_bytes_in_pairs(int64_t repeats);  // The fastest way on AVX2.
double multiply_add_bytes_in_fours(int64_t repeats);  // The fastest with VNNI or Arm's.

// These return bytes moved. `data` must be aligned for any vector.
double read_floats(std::span<float> data, int64_t repeats);
double update_floats(std::span<float> data, int64_t repeats);
// Reads several parts of a large array at once, as a product reads rows of its weights. That keeps
// more requests to memory in flight.
double read_floats_side_by_side(std::span<float> data, int64_t repeats);

}  // namespace layerprof::measure
