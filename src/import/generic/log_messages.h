// Tells the lines that a program logs about itself from the names of layers.
#pragma once

#include <string_view>

namespace layerprof::import {

// "Loaded the model in", "Epoch 3", "p99", "load_time".
bool reads_like_log_message(std::string_view name);

// "Min", "mean". These are also the names of operators, so one alone says nothing.
bool may_be_statistic(std::string_view name);

// "Total", "Average total time".
bool names_total(std::string_view name);

}  // namespace layerprof::import
