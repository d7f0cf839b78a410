/* Preview tokens that were revoked before they expired. Any thread may call. */
#pragma once

#include "sandbox/core/registry.h"

/* Remembered until @expires_s on the wall clock, through restarts. */
int revocations_add(struct registry *registry, const char *token, int64_t expires_s, struct error *error);

/* True also if the store cannot tell. */
bool revocations_contain(struct registry *registry, const char *token);
