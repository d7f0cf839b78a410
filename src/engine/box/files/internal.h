/* Private to this folder: sending a request to the guest's file worker, and reading its reply. */
#pragma once

#include "backend/files.h"
#include "base/cleanup.h"
#include "engine/box/files/files.h"

/* Resolves @path into @request and sends it. Returns the channel, as box_file_request does. */
int files_send_request(const struct box_view *view, const char *path, struct file_request *request,
		       struct file_reply *reply, struct error *error);

/* Leaves @request as it is for FILES_DEFAULT_MODE. */
void files_set_request_mode(struct file_request *request, int mode);

/* @entry may be NULL. */
void file_entry_fill(struct file_entry *entry, const char *path, const struct file_info *info,
		     const char *link_target);
