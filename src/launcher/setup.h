#pragma once

#include "launcher/launcher.h"

/* Sheds what the launcher inherited from its client, and takes its identity and mount namespace. */
int launcher_set_up(struct launcher *launcher, struct error *error);
