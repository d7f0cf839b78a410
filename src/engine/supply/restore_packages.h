/* Reinstalling a sandbox's packages after it has moved to or from a remote back end. */
#pragma once

#include "engine/run/relay.h"
#include "engine/supply/attempt_log.h"

/*
 * Call for a box just made from stored files. If it or the previous box is remote, reinstalls the recorded
 * packages, and notes in @attempts what was carried over and what was not. Returns false if the caller
 * cancelled the install through @io. The record is then kept for the next box, as it is if this box ends.
 */
bool restore_packages(const struct box_view *view, const struct run_io *io, struct attempt_log *attempts);
