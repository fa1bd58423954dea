/* PoCL, the driver that runs OpenCL on a CPU, takes its settings only from the environment. */
#pragma once

/* Sets those that it needs in our processes, unless the operator has. Call it before any driver loads. */
void pocl_configure(void);
