#pragma once

#include "engine/run/relay.h"
#include "engine/supply/attempt_log.h"

/*
 * For a box just built round kept files. If it or the last one is remote, installs again the packages that
 * were recorded, and notes in @attempts what followed and what did not. Returns false if the caller cancelled
 * that through @io. The record then stays, as it does if the box is ended.
 */
bool restore_packages(const struct box_view *view, const struct run_io *io, struct attempt_log *attempts);
