/* A sandbox's contexts and shells, as one life leaves word of them for the next. Any thread may call. */
#pragma once

#include "engine/sandbox/visit.h"

/* The array last stored, or an empty one; NULL on failure. */
json_t *roster_load(const struct visit *visit, struct error *error);

/* Takes over @roster. Fails if the visit's life has ended, since the next may have loaded it already. */
int roster_store(const struct visit *visit, json_t *roster, struct error *error);
