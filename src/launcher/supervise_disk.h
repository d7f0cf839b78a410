/*
 * Enforcing the disk limit. The launcher has one thread for all sandboxes, so it walks only a small sandbox's
 * files itself. A child process walks a large one's, and the launcher collects the answer on a later look.
 */
#pragma once

#include "launcher/launched_box.h"

/* Checks @box once. If it is past its limit and still growing, kills every process in it but the guest. */
void supervise_disk(const struct launcher *launcher, struct launched_box *box);
