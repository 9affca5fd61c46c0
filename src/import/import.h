// Reads a profile in any format that we know, found by its content.
#pragma once

#include <functional>
#include <vector>

#include "profile/byte_stream.h"
#include "profile/profile.h"

namespace layerprof::import {

// Called now and then during a long read, on the reader's own thread.
using Heartbeat = std::function<void()>;

// At least one profile. Throws an Error that says what the file is instead.
std::vector<profile::Profile> read_profiles(profile::ByteStream& stream,
                                            const Heartbeat& heartbeat = {});

}  // namespace layerprof::import
