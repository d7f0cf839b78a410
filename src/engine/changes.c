#include "engine/changes.h"

#include <string.h>
#include <unistd.h>

#include "base/tree.h"

enum {
	MAX_SCANNED = 20000,
	MAX_LISTED = 200
};

struct stamp {
	uint64_t inode;
	uint64_t size;
	int64_t modified_ns;
};

/*
 * Each of these counts as one entry, whose path ends in a slash. Their thousands of files would crowd out the
 * rest.
 */
static const char *const opaque_folders[] = { ".git", ".venv", "node_modules", NULL };

struct scan {
	GHashTable *files;
	unsigned seen;
	bool has_shut_folder;
};

static bool is_shut(mode_t mode)
{
	return S_ISDIR(mode) && (~mode & (S_IRUSR | S_IXUSR)) && geteuid() != 0;
}

static enum tree_step note_entry(const struct tree_entry *entry, void *user)
{
	struct scan *scan = user;
	const struct statx *status = &entry->status;
	if (++scan->seen > MAX_SCANNED)
		return TREE_STOP;
	scan->has_shut_folder |= is_shut(status->stx_mode);
	bool is_folder = S_ISDIR(status->stx_mode);
	if (is_folder && !g_strv_contains(opaque_folders, entry->name))
		return g_str_equal(entry->name, "__pycache__") ? TREE_SKIP : TREE_CONTINUE;

	struct stamp stamp = {
		.inode = status->stx_ino,
		.size = is_folder ? 0 : status->stx_size,
		.modified_ns = (int64_t)((uint64_t)status->stx_mtime.tv_sec * 1000000000 +
					 status->stx_mtime.tv_nsec),
	};
	g_hash_table_insert(scan->files, g_strconcat(entry->path, is_folder ? "/" : "", NULL),
			    g_memdup2(&stamp, sizeof(stamp)));
	return TREE_SKIP;
}

struct inventory inventory_take(int workspace_fd)
{
	if (workspace_fd < 0)
		return (struct inventory){ 0 };
	struct scan scan = { .files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) };
	struct stat top;
	scan.has_shut_folder = fstat(workspace_fd, &top) < 0 || is_shut(top.st_mode);
	enum tree_outcome outcome = tree_walk(workspace_fd, ".", note_entry, &scan);
	return (struct inventory){ .files = scan.files,
				   .partial = outcome != TREE_WALKED,
				   .has_shut_folder = scan.has_shut_folder };
}

void inventory_clear(struct inventory *inventory)
{
	g_clear_pointer(&inventory->files, g_hash_table_unref);
}

struct change {
	const char *path;
	const char *kind;
	uint64_t size;
};

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

/* A file that a partial scan did not reach may well have been there, so its absence proves nothing. */
static GArray *compare(const struct inventory *before, const struct inventory *after)
{
	GArray *changes = g_array_new(FALSE, FALSE, sizeof(struct change));
	GHashTableIter files;
	void *path;
	void *stamp;
	for (g_hash_table_iter_init(&files, after->files); g_hash_table_iter_next(&files, &path, &stamp);) {
		const struct stamp *old = g_hash_table_lookup(before->files, path);
		struct change change = { path, old ? "modified" : "created", ((struct stamp *)stamp)->size };
		if (old ? memcmp(old, stamp, sizeof(*old)) != 0 : !before->partial)
			g_array_append_val(changes, change);
	}
	for (g_hash_table_iter_init(&files, before->files); g_hash_table_iter_next(&files, &path, NULL);) {
		struct change change = { path, "removed", 0 };
		if (!after->partial && !after->has_shut_folder && !g_hash_table_contains(after->files, path))
			g_array_append_val(changes, change);
	}
	g_array_sort(changes, by_path);
	return changes;
}

void inventory_list_changes(const struct inventory *before, int workspace_fd, struct run_result *result)
{
	if (!before->files)
		return;
	cleanup_inventory struct inventory after = inventory_take(workspace_fd);
	g_autoptr(GArray) changes = compare(before, &after);
	result->files = json_array();
	result->files_truncated =
		before->partial || after.partial || after.has_shut_folder || changes->len > MAX_LISTED;
	for (unsigned i = 0; i < MIN(changes->len, MAX_LISTED); i++) {
		const struct change *change = &g_array_index(changes, struct change, i);
		json_array_append_new(result->files,
				      json_pack("{so ss sI}", "path", text_or_null(change->path), "change",
						change->kind, "size", (json_int_t)change->size));
	}
}
