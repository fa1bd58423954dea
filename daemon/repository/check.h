/* What `computed --check-config` says of model_dir. */
#pragma once

#include "config/config.h"

/* Loads it as the daemon would, with no worker and no state, and prints a verdict on each model. */
void check_model_dir_and_print(const Config *config);
