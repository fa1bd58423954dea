/* Guessing what a mistyped name was meant to be. */
#pragma once

/* The name that the fewest edits reach, ignoring case. NULL only if `count` is 0. */
const char *spelling_nearest(const char *typed, const char *const *names, int count);
