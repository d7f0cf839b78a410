/*
 * Saving a run's files and charts to the --output folder; or, without one, warning that they are discarded.
 */
#pragma once

#include "engine/box/box_view.h"
#include "engine/run/changes.h"

struct output_saver {
	const char *folder; /* NULL to save nothing */
	int folder_fd;
	const GArray *mounts;   /* of struct host_mount */
	unsigned skipped_links; /* how many output_saver_save_link did not copy */
};

/* Opens the folder now, before the run can put a link in its place. It stays open until we exit. */
int output_saver_open(struct output_saver *saver, const char *folder, const GArray *mounts,
		      struct error *error);

/* Copies the workspace's regular files and links that changed since @before. */
int output_saver_save_files(struct output_saver *saver, const struct box_view *view,
			    const struct inventory *before, struct error *error);

/*
 * Copies the link at @path, from the sandbox's folder @top, unless its text @target may lead out of that
 * folder. Returns 0, or -1 with errno set.
 */
int output_saver_save_link(struct output_saver *saver, const char *top, const char *path, const char *target);

int output_saver_save_charts(const struct output_saver *saver, const struct run_result *result,
			     struct error *error);

/* Names the files and charts that are about to be discarded; with @files_are_kept, only the charts. */
void warn_of_dropped(const struct run_result *result, bool files_are_kept);
