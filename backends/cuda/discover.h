/* This machine's cards, as the driver shows them. Nothing here makes a context, so it takes no memory, and
 * works while another process has a card to itself. */
#pragma once

#include "backends/backend.h"
#include "backends/cuda/driver.h"

MUST_USE Status cuda_discover(Arena *arena, const DeviceSpec *spec, DeviceInfos *out_infos);
MUST_USE Status cuda_parse_target(const char *variant, Target *out_target);

/* The driver's own numbering may differ between processes, and after a card is lost, so this goes by UUID. */
MUST_USE Status cuda_find_card(const Driver *driver, const DeviceInfo *info, CudaDevice *out_card);
