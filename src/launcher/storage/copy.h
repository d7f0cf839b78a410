/*
 * Copying a sandbox's folder. It takes the launcher's capabilities to read whatever modes and owners a
 * sandbox gave its files, and to give the copies the same.
 */
#pragma once

#include "base/frame.h"
#include "launcher/protocol/requests.h"

/*
 * Carries out LAUNCHER_COPY in a child, so that the launcher goes on serving. Closing the channel kills the
 * child.
 */
void copy_in_child(const struct launcher_request *request, const struct frame_fds *fds);
