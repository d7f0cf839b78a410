#pragma once

#include "engine/failover/trail.h"
#include "engine/site.h"

/*
 * For a box just built round kept files. If it or the last one is remote, installs again the packages that
 * were recorded, and notes in @trail what followed and what did not.
 */
void arrival_catch_up(const struct site *site, struct trail *trail);
