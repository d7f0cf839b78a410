/* File requests. Each is served by a child with exactly the rights and limits of user code. */
#pragma once

#include "guest/guest.h"

void files_serve(struct guest *guest, const struct guest_request *request, struct frame_fds *fds);
