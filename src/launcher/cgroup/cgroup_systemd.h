/* Where systemd owns the version 2 hierarchy, only a group that it has delegated may be divided. */
#pragma once

#include <stdbool.h>

/*
 * Whether our own group, which we can write to, is ours to divide. Write access alone does not say so, and
 * systemd stops a unit that it has not delegated when any process beneath it is killed for memory.
 */
bool systemd_allows_subgroups(void);

/* Moves this process to a new, delegated scope. @alone says that no other process shares its group. */
bool systemd_move_to_scope(bool alone);
