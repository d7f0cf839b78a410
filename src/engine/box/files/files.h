/*
 * A sandbox's files, for every door. Paths are the caller's, of any bytes, and go through box_resolve_path.
 * The work is done inside the sandbox with the rights of its user, so a link can lead nowhere else. Any
 * thread may call.
 */
#pragma once

#include "base/file_protocol.h"
#include "base/reservation.h"
#include "engine/box/box_view.h"
#include "util/text.h"

enum {
	FILES_DEFAULT_MODE = -1,
	FILES_DEFAULT_ENTRIES = 1000,
	FILES_MAX_ENTRIES = 100000,
	FILES_MAX_DEPTH = 128,
	FILES_MAX_ATTRIBUTE_BYTES = 4096, /* a name and its value; ext4 holds no more for a whole file */
};

/* Starts zeroed, and owns its strings. */
struct file_entry {
	char *path;            /* absolute */
	struct file_info info; /* of a link itself, not of what it leads to */
	char *link_target;     /* NULL unless it is a link */
	uint64_t line;         /* in a search by content: the line's number, from 1 */
	char *text;            /* that line, or the part of it around the match */
};

void file_entry_clear(struct file_entry *entry);
#define cleanup_file_entry __attribute__((cleanup(file_entry_clear)))

/* {name, path, type, size, mode, modified_at, …}, and `path_base64` if the path is not UTF-8. */
json_t *file_entry_to_json(const struct file_entry *entry);

/* Sets `path`, and `path_base64` if the path is not UTF-8. */
void json_set_path(json_t *object, const char *path);

/* In all the functions below, @entry receives the file's details, and may be NULL. */

int files_stat(const struct box_view *view, const char *path, struct file_entry *entry, struct error *error);

/* Makes the folder's parents too. Returns 1 if the folder was made, and 0 if it was already there. */
int files_make_folder(const struct box_view *view, const char *path, int mode, struct file_entry *entry,
		      struct error *error);

/* Makes a symbolic link to @target. With @overwrite it replaces a file or a link, but never a folder. */
int files_make_link(const struct box_view *view, const char *path, const char *target, bool overwrite,
		    struct file_entry *entry, struct error *error);

/* @to is the whole new name; its parents are made. Without @overwrite, a name that is taken is a conflict. */
int files_move(const struct box_view *view, const char *from, const char *to, bool overwrite,
	       struct file_entry *entry, struct error *error);

/* Removes a link, never what it leads to. Without @recursive, a folder must be empty. */
int files_remove(const struct box_view *view, const char *path, bool recursive, struct error *error);

int files_chmod(const struct box_view *view, const char *path, int mode, struct file_entry *entry,
		struct error *error);

/* An object of the file's extended attributes whose names begin with "user.", as text; or NULL. */
json_t *files_read_attributes(const struct box_view *view, const char *path, struct error *error);

/* Listing and searching. No link beneath the folder is followed. */

struct file_query {
	unsigned depth;   /* 1 for the folder's own entries; 0 for FILES_MAX_DEPTH */
	unsigned limit;   /* 0 for FILES_DEFAULT_ENTRIES */
	const char *glob; /* for names; or, if it has a slash, for paths from the folder. May be NULL */
	const char *text; /* gives an entry for each line of a text file that holds this. May be NULL */
	bool ignore_case;
};

/* Starts zeroed. */
struct file_listing {
	GArray *entries;           /* of struct file_entry, by path and line */
	bool truncated;            /* by the limit, or because the search took too long */
	uint32_t unreadable;       /* folders and files that could not be looked in */
	struct reservation memory; /* for the entries, and for a reply made of them */
};

void file_listing_clear(struct file_listing *listing);
#define cleanup_file_listing __attribute__((cleanup(file_listing_clear)))

int files_list(const struct box_view *view, const char *path, const struct file_query *query,
	       struct file_listing *listing, struct error *error);

/* {items, truncated} */
json_t *file_listing_to_json(const struct file_listing *listing);

/* Uploads. Readers see the old content until the commit, and for ever if the upload is freed without one. */

typedef struct upload upload_t;

/* Makes the file's parents. @size is what is to come, or -1 if that is unknown. @view must outlive it. */
struct upload *upload_begin(const struct box_view *view, const char *path, int mode, int64_t size,
			    struct error *error);
int upload_write(struct upload *upload, const void *data, size_t size, struct error *error);
/*
 * Sets an extended attribute, whose @name begins with "user.". The new file inherits none from the old one.
 */
int upload_set_attribute(struct upload *upload, const char *name, const char *value, struct error *error);
int upload_commit(struct upload *upload, struct file_entry *entry, struct error *error);
void upload_free(struct upload *upload);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(upload_t, upload_free)

int files_write(const struct box_view *view, const char *path, int mode, GBytes *content,
		struct file_entry *entry, struct error *error);

/* Downloads, of regular files only. */

typedef struct download download_t;

/*
 * Reads at most @length bytes (-1 for all) from @offset, which counts from the end if it is negative. *@info
 * is that of the whole file.
 */
struct download *download_begin(const struct box_view *view, const char *path, int64_t offset, int64_t length,
				struct file_info *info, struct error *error);
/* Returns the size of the next piece, which is valid until the next call; 0 at the end; or -1. */
ssize_t download_next(struct download *download, const void **data, struct error *error);
void download_free(struct download *download);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(download_t, download_free)

/* Reads a range, as download_begin takes it, into memory. @length must not be -1, and @info may be NULL. */
GBytes *files_read(const struct box_view *view, const char *path, int64_t offset, int64_t length,
		   struct file_info *info, struct error *error);

/* Watches. Changes are reported from when watch_begin returns. */

typedef struct watch watch_t;

/* Starts zeroed. */
struct file_event {
	enum file_change change;
	char *path;
	bool is_folder;
};

void file_event_clear(struct file_event *event);
#define cleanup_file_event __attribute__((cleanup(file_event_clear)))

/* {type, path, is_directory} */
json_t *file_event_to_json(const struct file_event *event);

struct watch *watch_begin(const struct box_view *view, const char *path, bool recursive, struct error *error);

/*
 * Returns 1 with *@event filled in, or 0 at the deadline. -1 ends the watch: ERROR_NOT_FOUND if the folder
 * has gone, or ERROR_CANCELLED if the peer of @hangup_fd (which may be -1) has hung up.
 */
int watch_next(struct watch *watch, int hangup_fd, int64_t deadline_us, struct file_event *event,
	       struct error *error);
void watch_free(struct watch *watch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(watch_t, watch_free)
