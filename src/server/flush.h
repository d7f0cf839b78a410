/*
 * Making changes survive a power cut. The engine only writes, and a door flushes once, with no lock held,
 * before it acknowledges a change. Any thread may call.
 */
#pragma once

#include "engine/supply/engine.h"

/* Returns once all that was written before the call, to the state directory or a host folder, is on disk. */
int flush_to_disk(const struct engine *engine, struct error *error);
