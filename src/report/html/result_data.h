// What the page shows of one result.
#pragma once

#include "analyze/report.h"
#include "report/headline.h"
#include "report/html/data_writer.h"

namespace layerprof::report {

// Adds its members to an open object.
void add_result(DataWriter& json, const analyze::Result& result);

// A headline's answer as `lead`, and its remarks as `aside`.
void add_headline(DataWriter& json, const Headline& headline);

void add_throughput(DataWriter& json, const analyze::Throughput& executed);

}  // namespace layerprof::report
