// Gives the steps that the engine ran on a GPU their place on that GPU's timeline.
#pragma once

#include <map>

#include "profile/profile.h"

namespace layerprof::collect {

// The sites of those steps, each with the kind of its work: a kernel or a copy.
using DeviceSteps = std::map<profile::SiteId, profile::SiteKind>;

// A step's span on the host is the wait for it. This adds the work itself, linked to that span.
void add_device_work(const DeviceSteps& steps, int32_t device, profile::Profile& profile);

}  // namespace layerprof::collect
