/* Where systemd owns the version 2 hierarchy, we may make groups only beneath one that it has delegated. */
#pragma once

#include <stdbool.h>

/*
 * Whether we may make groups beneath our own, which we can write to. Write access alone does not say so, and
 * systemd stops a unit that it has not delegated when any process beneath it is killed for memory.
 */
bool systemd_allows_subgroups(void);

/* Moves this process to a new, delegated scope. @alone says that no other process shares its group. */
bool systemd_move_to_scope(bool alone);
