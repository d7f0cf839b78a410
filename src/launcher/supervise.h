/* Supervision from outside: the disk limit always, and the memory limit where no cgroup enforces it. */
#pragma once

#include "launcher/launched_box.h"

/* Checks one box once, and kills what is over a limit, telling the client first. */
void supervise(const struct launcher *launcher, struct launched_box *box);

/* The bytes that count against the box's memory limit where there are no cgroups. */
uint64_t supervise_measure_memory(const struct launched_box *box);

/* Ranks the box's standbys now, and has supervision do so from now on. */
void supervise_standbys(const struct launcher *launcher, struct launched_box *box);
