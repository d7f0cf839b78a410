/* The stage: a tmpfs over /tmp in the launcher's own mount namespace, where it assembles what boxes mount. */
#pragma once

#define STAGE "/tmp"

/* Where each of the config's host mounts waits for a box to attach it, by its index. */
#define STAGED_MOUNT_FORMAT STAGE "/mount-%zu"
