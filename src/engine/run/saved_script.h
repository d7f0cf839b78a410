/*
 * Code sent as text is normally kept outside the workspace, where listing, packing or committing the working
 * directory does not pick it up. But code that asks where its own file is expects to find the working
 * directory's files beside it, so such code is saved in the working directory for as long as it runs.
 */
#pragma once

#include "engine/box/files/files.h"
#include "engine/run/run.h"

/* Starts zeroed. */
struct saved_script {
	const struct box_view *view;
	struct file_entry file; /* its path is NULL if nothing was saved */
	GBytes *code;
	const char *workdir; /* as box_open_outputs gives it */
	int outputs_fd;      /* opened with the file: a box that has stopped has no root to open */
};

/*
 * Saves the code of *@request if it needs that, under a name that no file has, and then points the request at
 * the saved file. The request borrows from @saved. Where the folder cannot be written, nothing changes.
 */
void saved_script_place(struct saved_script *saved, const struct box_view *view, struct run_request *request,
			const char *cwd);

/* Removes the file, unless something else has been written there meanwhile. */
void saved_script_clear(struct saved_script *saved);
#define cleanup_saved_script __attribute__((cleanup(saved_script_clear)))

/*
 * Code that was not saved can still find its folder, through a module that it imports. This moves what it
 * wrote there to the working directory, replacing nothing, and says so in the result's notice.
 */
void move_files_from_script_folder(const struct run *run, uint32_t tag);
