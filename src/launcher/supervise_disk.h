/*
 * Enforcing the disk limit. The launcher has one thread for all boxes, so it walks only a small box's files
 * itself. A child process, the walker, walks a large one's, and the launcher collects the answer on a later
 * check.
 */
#pragma once

#include "launcher/launched_box.h"

/* Checks @box once. If it is past its limit and still growing, kills every process in it but the guest. */
void supervise_disk(const struct launcher *launcher, struct launched_box *box);
