/*
 * Our own stdin, terminal and signals, passed on to a run. The program never gets the descriptors themselves.
 */
#pragma once

#include "engine/run/relay.h"

/* With @interactive, and a terminal on stdin, the run gets a terminal and ours is made raw. */
void console_attach(struct run_io *io, bool interactive);
void console_detach(void);

/* The signal that asked us to stop, or 0. */
int console_interruption(void);
