/* The release that this tree builds. */
#pragma once

#define COMPUTED_VERSION "0.1.0"
