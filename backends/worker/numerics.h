/* Finds the node that makes a NaN or an infinity, in a plan that runs op by op. */
#pragma once

#include "backends/worker/inspection.h"

/* INVALID_ARGUMENT if that launch has finished an output of its node, and the output holds a kind of value
 * that did not come into the node. What stays inside a node is its own business. */
MUST_USE Status numerics_check_launch(const Inspection *inspection, int launch);
