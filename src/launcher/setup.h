#pragma once

#include "launcher/launcher.h"

/* Sheds what the launcher inherited from its client, takes its identity, and builds the image. */
int launcher_set_up(struct launcher *launcher, struct error *error);
