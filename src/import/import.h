// Reads a profile in any format that we know. The format is found from the content.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "profile/byte_stream.h"
#include "profile/profile.h"

namespace layerprof::import {

// Called now and then during a long read, on the thread that started it.
using Heartbeat = std::function<void()>;

// Returns at least one profile, or throws an Error that says what the file is instead.
std::vector<profile::Profile> read_profiles(profile::ByteStream& stream,
                                            const Heartbeat& heartbeat = {});

// The files that layerprof writes. A report is text, Markdown, CSV, JSON or HTML.
enum class OwnFile : uint8_t { none, report, trace, lprof };

// Looks at the start of the stream, and consumes nothing.
OwnFile own_file_kind(profile::ByteStream& stream);

}  // namespace layerprof::import
