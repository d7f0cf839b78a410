/* Which of the files that a run changed are worth a model's attention. */
#pragma once

#include "util/text.h"

/*
 * Returns an array of those items of a result's @files that the run probably set out to make, the likeliest
 * first. Caches, hidden files and a repository that was just cloned are left out.
 */
json_t *likely_outputs(const json_t *files);
