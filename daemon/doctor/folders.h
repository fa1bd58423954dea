/* Whether the daemon's user may use the folders that the configuration names. */
#pragma once

#include "config/config.h"
#include "daemon/doctor/examination.h"

void examine_folders(Examination *examination, const Config *config);
