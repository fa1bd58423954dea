#pragma once

#include "daemon/daemon.h"

/* Each ModelStreamInfer stream ends once it has answered the requests that it has accepted. */
void infer_streams_stop(Daemon *daemon);
