/* What the echo server and its client agree on. */
#pragma once

#define ECHO_METHOD "/bench.Echo/Echo"
