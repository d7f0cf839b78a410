/* The launcher's own start-up, before it takes any request. */
#pragma once

#include "launcher/launcher.h"

/* Drops what the launcher inherited from its client, assumes its identity, and enters its mount namespace. */
int launcher_set_up(struct launcher *launcher, struct error *error);
